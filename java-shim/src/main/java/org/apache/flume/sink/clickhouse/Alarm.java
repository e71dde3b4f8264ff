package org.apache.flume.sink.clickhouse;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;

/**
 * A deadline that costs its thread one memory read to check, and that can also wake that thread.
 */
final class Alarm {
  private final ScheduledExecutorService timer;
  private final boolean interrupts;

  private volatile boolean rung;
  private boolean forGood;
  private Thread sleeper;
  private Future<?> pending;
  private long timesSet;

  Alarm(ScheduledExecutorService timer, boolean interrupts) {
    this.timer = timer;
    this.interrupts = interrupts;
  }

  boolean hasRung() {
    return rung;
  }

  /** Sets it for the calling thread, in place of any earlier deadline. */
  synchronized void set(long millis) {
    cancel();
    rung = forGood;
    if (!forGood) {
      sleeper = Thread.currentThread();
      long setting = ++timesSet;
      pending = timer.schedule(() -> ringIfStill(setting), millis, MILLISECONDS);
    }
  }

  /** Leaves the thread that set it with no interrupt, past or future. */
  synchronized void cancel() {
    if (sleeper != null) {
      sleeper = null;
      pending.cancel(false);
      Thread.interrupted();
    }
  }

  /** Rings now, and at once whenever it is set again. */
  synchronized void ringForGood() {
    forGood = true;
    ringIfStill(timesSet);
  }

  private synchronized void ringIfStill(long setting) {
    if (sleeper != null && setting == timesSet) {
      rung = true;
      if (interrupts) {
        sleeper.interrupt();
      }
    }
  }
}
