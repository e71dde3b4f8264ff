package org.apache.flume.sink.clickhouse;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.Map;
import java.util.function.BiConsumer;

/** The headers of the latest event, encoded again only when they differ from those before. */
final class HeaderBlock {
  // Unlike an iterator, forEach allocates nothing on a HashMap.
  private final BiConsumer<String, String> notePair = this::notePair;

  private String[] texts = new String[16];
  private int count;
  private boolean changed;
  private byte[] bytes = new byte[256];
  private int length;

  /** Returns whether the block has changed. */
  boolean update(Map<String, String> headers) {
    int countBefore = count;
    count = 0;
    changed = false;
    if (headers != null && !headers.isEmpty()) {
      headers.forEach(notePair);
    }
    if (!changed && count == countBefore) {
      return false;
    }
    length = 0;
    for (int i = 0; i < count; i++) {
      encode(texts[i]);
    }
    return true;
  }

  byte[] bytes() {
    return bytes;
  }

  int length() {
    return length;
  }

  private void notePair(String name, String value) {
    if (name != null && value != null) {
      note(name);
      note(value);
    }
  }

  private void note(String text) {
    if (count == texts.length) {
      texts = Arrays.copyOf(texts, count * 2);
    }
    if (!text.equals(texts[count])) {
      texts[count] = text;
      changed = true;
    }
    count++;
  }

  private void encode(String text) {
    int size = text.length();
    byte[] out = reserve(size);
    int start = length + Integer.BYTES;
    int allBits = 0;
    for (int i = 0; i < size; i++) {
      char c = text.charAt(i);
      allBits |= c;
      out[start + i] = (byte) c;
    }
    boolean ascii = allBits < 0x80;
    if (!ascii) {
      byte[] utf8 = text.getBytes(UTF_8);
      size = utf8.length;
      System.arraycopy(utf8, 0, reserve(size), start, size);
    }
    LittleEndian.put(bytes, length, size);
    length = start + size;
  }

  private byte[] reserve(int textSize) {
    int needed = length + Integer.BYTES + textSize;
    if (needed > bytes.length) {
      bytes = Arrays.copyOf(bytes, Math.max(needed, bytes.length * 2));
    }
    return bytes;
  }
}
