package org.apache.flume.sink.clickhouse;

import java.security.SecureRandom;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flume.Event;
import org.apache.flume.event.SimpleEvent;

/** Folds events, in order, into packs that each get an id of their own. */
final class PackWriter {
  private final long origin = new SecureRandom().nextLong();
  private final int maxFrameBytes;
  private final FrameWriter frames;

  private long packsWritten;
  private int events;
  private byte[] body;
  private Map<String, String> commonHeaders;

  PackWriter(int maxBytes) {
    maxFrameBytes = maxBytes - Pack.PREFIX_BYTES;
    frames = new FrameWriter(maxFrameBytes, this::extendBody);
  }

  /**
   * Synchronized because some sources call from many threads, and a buffer for each is too much.
   */
  synchronized void pack(List<Event> input, List<Event> packs) {
    restart();
    for (Event event : input) {
      if (Pack.isPack(event)) {
        finishPack(packs);
        packs.add(event);
      } else {
        add(event, packs);
      }
    }
    finishPack(packs);
  }

  private void add(Event event, List<Event> packs) {
    Map<String, String> headers =
        event.getHeaders() == null ? Collections.emptyMap() : event.getHeaders();
    boolean newHeaders = frames.setHeaders(headers);
    if (frames.sizeWith(event.getBody()) > maxFrameBytes) {
      finishPack(packs);
    }
    if (events == 0) {
      commonHeaders = new HashMap<>(headers);
    } else if (newHeaders && !commonHeaders.isEmpty()) {
      keepCommon(headers);
    }
    frames.write(event.getBody());
    events++;
  }

  private void keepCommon(Map<String, String> headers) {
    commonHeaders.entrySet().retainAll(headers.entrySet());
  }

  private void finishPack(List<Event> packs) {
    if (events == 0) {
      return;
    }
    frames.flush();
    Pack.writePrefix(body, origin, packsWritten++, events);
    commonHeaders.put(Pack.HEADER, Pack.id(body));
    // EventBuilder would copy the headers.
    Event pack = new SimpleEvent();
    pack.setHeaders(commonHeaders);
    pack.setBody(body);
    packs.add(pack);
    restart();
  }

  private void restart() {
    frames.restart();
    events = 0;
    body = new byte[Pack.PREFIX_BYTES];
  }

  /** Runs once a pack, unless a single event is too large for one. */
  private void extendBody(byte[] bytes, int length) {
    int start = body.length;
    body = Arrays.copyOf(body, start + length);
    System.arraycopy(bytes, 0, body, start, length);
  }
}
