package org.apache.flume.sink.clickhouse;

import java.util.Map;
import java.util.function.ObjIntConsumer;

/**
 * Writes events as the frames that rust-core/core/src/event/mod.rs describes. They pass through one
 * reused chunk, so a batch of any size takes no more heap than that.
 */
final class FrameWriter {
  private static final int SAME_HEADERS = -1;
  private static final byte[] NO_BODY = {};

  private final byte[] chunk;
  private final ObjIntConsumer<byte[]> output;
  private final HeaderBlock headers = new HeaderBlock();

  private int used;
  private long flushed;
  private boolean headersWritten;

  /** {@code output} is given an array and how much of it to copy. */
  FrameWriter(int chunkBytes, ObjIntConsumer<byte[]> output) {
    this.chunk = new byte[chunkBytes];
    this.output = output;
  }

  /** Starts a run of frames that refers to nothing before it, and drops what was not flushed. */
  void restart() {
    used = 0;
    flushed = 0;
    headersWritten = false;
  }

  /** Sets the headers of the frames that follow, and returns whether they are new in this run. */
  boolean setHeaders(Map<String, String> values) {
    if (headers.update(values)) {
      headersWritten = false;
    }
    return !headersWritten;
  }

  void write(byte[] bodyOrNull) {
    if (headersWritten) {
      putInt(SAME_HEADERS);
    } else {
      putSized(headers.bytes(), headers.length());
      headersWritten = true;
    }
    byte[] body = bodyOrNull == null ? NO_BODY : bodyOrNull;
    putSized(body, body.length);
  }

  /** Bytes in this run. */
  long size() {
    return flushed + used;
  }

  /** What {@link #size} would be after writing this body. */
  long sizeWith(byte[] bodyOrNull) {
    long block = headersWritten ? 0 : headers.length();
    return size() + 2 * Integer.BYTES + block + (bodyOrNull == null ? 0 : bodyOrNull.length);
  }

  void flush() {
    if (used > 0) {
      output.accept(chunk, used);
      flushed += used;
      used = 0;
    }
  }

  private void putInt(int value) {
    if (chunk.length - used < Integer.BYTES) {
      flush();
    }
    LittleEndian.put(chunk, used, value);
    used += Integer.BYTES;
  }

  private void putSized(byte[] bytes, int length) {
    putInt(length);
    if (length <= chunk.length - used) {
      System.arraycopy(bytes, 0, chunk, used, length);
      used += length;
    } else {
      flush();
      output.accept(bytes, length);
      flushed += length;
    }
  }
}
