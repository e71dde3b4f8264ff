package org.apache.flume.sink.clickhouse;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.ObjIntConsumer;
import java.util.stream.Collectors;
import org.apache.flume.Event;

/** Collects frames and reads them back, as text that assertions can compare. */
final class Frames implements ObjIntConsumer<byte[]> {
  private final ByteArrayOutputStream bytes = new ByteArrayOutputStream();

  @Override
  public void accept(byte[] chunk, int length) {
    bytes.write(chunk, 0, length);
  }

  int size() {
    return bytes.size();
  }

  List<String> events() {
    return read(ByteBuffer.wrap(bytes.toByteArray()));
  }

  static List<String> inPack(Event pack) {
    byte[] body = pack.getBody();
    return read(ByteBuffer.wrap(body, Pack.PREFIX_BYTES, body.length - Pack.PREFIX_BYTES));
  }

  static List<String> describe(List<Event> events) {
    return events.stream()
        .map(event -> new TreeMap<>(event.getHeaders()) + new String(event.getBody(), UTF_8))
        .collect(Collectors.toList());
  }

  private static List<String> read(ByteBuffer in) {
    in.order(ByteOrder.LITTLE_ENDIAN);
    List<String> events = new ArrayList<>();
    Map<String, String> headers = null;
    while (in.hasRemaining()) {
      int length = in.getInt();
      if (length != -1) {
        headers = new TreeMap<>();
        for (int end = in.position() + length; in.position() < end; ) {
          headers.put(text(in), text(in));
        }
      }
      events.add(headers + text(in));
    }
    return events;
  }

  private static String text(ByteBuffer in) {
    byte[] text = new byte[in.getInt()];
    in.get(text);
    return new String(text, UTF_8);
  }
}
