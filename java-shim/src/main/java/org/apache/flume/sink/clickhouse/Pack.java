package org.apache.flume.sink.clickhouse;

import java.nio.ByteBuffer;
import java.util.Map;
import org.apache.flume.Event;

/** The start of a pack's body, as rust-core/core/src/event/pack.rs describes it. Frames follow. */
final class Pack {
  static final String HEADER = "flume.clickhouse.pack";

  private static final byte[] MAGIC = {0, 'F', 'C', 'H', 'P', 'A', 'C', 'K'};
  private static final byte VERSION = 1;
  private static final int ID_AT = MAGIC.length + 1;
  private static final int ID_BYTES = 16;
  private static final int COUNT_AT = ID_AT + ID_BYTES;

  static final int PREFIX_BYTES = COUNT_AT + Integer.BYTES;

  private Pack() {}

  static void writePrefix(byte[] body, long origin, long number, int events) {
    ByteBuffer.wrap(body).put(MAGIC).put(VERSION).putLong(origin).putLong(number);
    LittleEndian.put(body, COUNT_AT, events);
  }

  /** The value of {@link #HEADER} that belongs to this body. */
  static String id(byte[] body) {
    char[] hex = new char[2 * ID_BYTES];
    for (int i = 0; i < ID_BYTES; i++) {
      hex[2 * i] = Character.forDigit(body[ID_AT + i] >> 4 & 0xf, 16);
      hex[2 * i + 1] = Character.forDigit(body[ID_AT + i] & 0xf, 16);
    }
    return new String(hex);
  }

  static boolean isPack(Event event) {
    byte[] body = event.getBody();
    if (!hasMagic(body)) {
      return false;
    }
    Map<String, String> headers = event.getHeaders();
    return headers != null && id(body).equals(headers.get(HEADER));
  }

  /** How many events this one stands for. */
  static int eventsIn(Event event) {
    return isPack(event) ? Math.max(1, LittleEndian.get(event.getBody(), COUNT_AT)) : 1;
  }

  private static boolean hasMagic(byte[] body) {
    if (body == null || body.length < PREFIX_BYTES) {
      return false;
    }
    for (int i = 0; i < MAGIC.length; i++) {
      if (body[i] != MAGIC[i]) {
        return false;
      }
    }
    return true;
  }
}
