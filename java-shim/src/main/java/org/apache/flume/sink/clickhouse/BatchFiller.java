package org.apache.flume.sink.clickhouse;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.locks.LockSupport;
import java.util.function.ObjIntConsumer;
import org.apache.flume.Channel;
import org.apache.flume.Event;
import org.apache.flume.channel.MemoryChannel;
import org.apache.flume.conf.TransactionCapacitySupported;

/** Takes events from the channel until a batch is due. One thread uses it at a time. */
final class BatchFiller {
  enum Result {
    EMPTY,
    PARTIAL,
    FULL
  }

  private static final int CHUNK_BYTES = 256 << 10;
  private static final long FIRST_EVENT_MILLIS = 1000;

  /** Even with a flushInterval of 0, events that are already waiting go together. */
  private static final long LEAST_FLUSH_MILLIS = 5;

  private static final long LONGEST_PAUSE_MILLIS = 16;

  private final Channel channel;
  private final int maxTakes;
  private final int maxEvents;
  private final int maxBytes;
  private final long flushMillis;
  private final Alarm alarm;
  private final FrameWriter frames = new FrameWriter(CHUNK_BYTES, this::emit);

  private ObjIntConsumer<byte[]> output;

  BatchFiller(
      Channel channel,
      int maxEvents,
      int maxBytes,
      int flushMillis,
      ScheduledExecutorService timer) {
    this.channel = channel;
    this.maxTakes = takeLimit(channel) > 0 ? takeLimit(channel) : Integer.MAX_VALUE;
    this.maxEvents = maxEvents;
    this.maxBytes = maxBytes;
    this.flushMillis = Math.max(flushMillis, LEAST_FLUSH_MILLIS);
    // The memory channel's take() blocks for seconds. An interrupt would close a file channel's
    // log.
    this.alarm = new Alarm(timer, channel instanceof MemoryChannel);
  }

  /** The most takes that the channel allows in a transaction, or 0 if it names no limit. */
  static int takeLimit(Channel channel) {
    return channel instanceof TransactionCapacitySupported
        ? (int)
            Math.min(
                ((TransactionCapacitySupported) channel).getTransactionCapacity(),
                Integer.MAX_VALUE)
        : 0;
  }

  /** Takes in the calling thread's open transaction, and hands the frames to {@code output}. */
  Result fill(ObjIntConsumer<byte[]> output) {
    this.output = output;
    frames.restart();
    try {
      alarm.set(FIRST_EVENT_MILLIS);
      Event first = next();
      if (first == null) {
        return Result.EMPTY;
      }
      alarm.set(flushMillis);
      Result result = fillFrom(first);
      frames.flush();
      return result;
    } finally {
      alarm.cancel();
    }
  }

  /** Closes the batch that is filling. Later ones are empty. */
  void stop() {
    alarm.ringForGood();
  }

  private Result fillFrom(Event first) {
    int takes = 0;
    long events = 0;
    for (Event event = first; event != null; event = next()) {
      frames.setHeaders(event.getHeaders());
      frames.write(event.getBody());
      int inside = Pack.eventsIn(event);
      events += inside;
      // A take cannot be undone, so stop where another pack like this one would not fit.
      if (++takes == maxTakes || events + inside > maxEvents || frames.size() >= maxBytes) {
        return Result.FULL;
      }
    }
    return Result.PARTIAL;
  }

  /** Null once the alarm has rung. */
  private Event next() {
    for (long pause = 1; !alarm.hasRung(); pause = Math.min(pause * 2, LONGEST_PAUSE_MILLIS)) {
      Event event = channel.take();
      if (event != null) {
        return event;
      }
      // The file channel never waits for events.
      LockSupport.parkNanos(MILLISECONDS.toNanos(pause));
    }
    return null;
  }

  private void emit(byte[] bytes, int length) {
    output.accept(bytes, length);
  }
}
