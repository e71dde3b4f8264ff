package org.apache.flume.sink.clickhouse;

import static java.util.Collections.singletonList;
import static org.apache.flume.sink.clickhouse.Channels.event;
import static org.apache.flume.sink.clickhouse.Channels.numbered;
import static org.apache.flume.sink.clickhouse.Channels.put;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import java.nio.file.Path;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.apache.flume.Channel;
import org.apache.flume.Transaction;
import org.apache.flume.interceptor.Interceptor;
import org.apache.flume.sink.clickhouse.BatchFiller.Result;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** A limit that should not be reached is an hour, so a wrong wait shows as a hang. */
@Timeout(120)
class BatchFillerTest {
  private static final int HOUR = 3_600_000;
  private static final int PLENTY = 1 << 30;

  private final ScheduledExecutorService timer = Executors.newScheduledThreadPool(2);
  private Channel channel;
  private Frames frames;

  @AfterEach
  void stop() {
    timer.shutdownNow();
    channel.stop();
  }

  @Test
  void closesAtBatchSizeAndKeepsTheOrder() {
    channel = Channels.memory();
    put(channel, numbered(20));
    BatchFiller filler = new BatchFiller(channel, 10, PLENTY, HOUR, timer);
    for (int from = 0; from < 20; from += 10) {
      assertEquals(Result.FULL, fill(filler));
      assertEquals(Frames.describe(numbered(20).subList(from, from + 10)), frames.events());
    }
  }

  @Test
  void closesAtTheByteLimit() {
    channel = Channels.memory();
    put(channel, numbered(10));
    int frameBytes = 8 + "line 0".length();
    assertEquals(Result.FULL, fill(new BatchFiller(channel, PLENTY, 3 * frameBytes, HOUR, timer)));
    assertEquals(3, frames.events().size());
  }

  @Test
  void sendsAFullDefaultMemoryChannelAtOnce() {
    channel = Channels.memory();
    put(channel, numbered(100));
    assertEquals(Result.FULL, fill(new BatchFiller(channel, 10_000, PLENTY, HOUR, timer)));
    assertEquals(100, frames.events().size());
  }

  @Test
  void staysWithinAFileChannelsTransaction(@TempDir Path folder) {
    channel = Channels.file(folder);
    put(channel, numbered(100));
    put(channel, numbered(1));
    assertEquals(Result.FULL, fill(new BatchFiller(channel, 10_000, PLENTY, HOUR, timer)));
    assertEquals(Frames.describe(numbered(100)), frames.events());
  }

  @Test
  void countsTheEventsInsidePacks() {
    channel = Channels.memory();
    Interceptor packer = new PackInterceptor.Builder().build();
    for (int pack = 0; pack < 5; pack++) {
      put(channel, packer.intercept(numbered(30)));
    }
    assertEquals(Result.FULL, fill(new BatchFiller(channel, 100, PLENTY, HOUR, timer)));
    assertEquals(3, frames.events().size());
  }

  @Test
  void wakesFromABlockedTakeAtTheDeadline() {
    channel = Channels.memory("keep-alive", "3600");
    put(channel, numbered(1));
    BatchFiller filler = new BatchFiller(channel, 10, PLENTY, 50, timer);
    assertEquals(Result.PARTIAL, fill(filler));
    assertEquals(singletonList("{}line 0"), frames.events());
    assertEquals(Result.EMPTY, fill(filler));
  }

  @Test
  void waitsForLateEventsOnAFileChannel(@TempDir Path folder) {
    channel = Channels.file(folder);
    put(channel, numbered(1));
    timer.schedule(() -> put(channel, numbered(1)), 100, TimeUnit.MILLISECONDS);
    assertEquals(Result.FULL, fill(new BatchFiller(channel, 2, PLENTY, HOUR, timer)));
    assertEquals(2, frames.events().size());
  }

  @Test
  void leavesAFileChannelUsableAfterDeadlines(@TempDir Path folder) {
    channel = Channels.file(folder);
    BatchFiller filler = new BatchFiller(channel, PLENTY, PLENTY, 0, timer);
    int taken = 0;
    for (int round = 1; round <= 10; round++) {
      put(channel, numbered(50));
      while (taken < round * 50) {
        fill(filler);
        taken += frames.events().size();
      }
    }
    assertEquals(500, taken);
  }

  @Test
  void aStopEndsTheBatchAndLaterOnesTakeNothing() {
    channel = Channels.memory("keep-alive", "3600");
    BatchFiller filler = new BatchFiller(channel, 10, PLENTY, HOUR, timer);
    put(channel, singletonList(event(new String(new char[1 << 20]))));
    Transaction transaction = channel.getTransaction();
    transaction.begin();
    // An event this large reaches the output while the batch is still filling.
    assertEquals(Result.PARTIAL, filler.fill((bytes, length) -> timer.execute(filler::stop)));
    transaction.commit();
    transaction.close();

    put(channel, numbered(1));
    assertEquals(Result.EMPTY, fill(filler));
  }

  private Result fill(BatchFiller filler) {
    frames = new Frames();
    Transaction transaction = channel.getTransaction();
    transaction.begin();
    Result result = filler.fill(frames);
    assertFalse(Thread.currentThread().isInterrupted());
    transaction.commit();
    transaction.close();
    return result;
  }
}
