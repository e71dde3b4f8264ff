package org.apache.flume.sink.clickhouse;

import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.concurrent.TimeUnit;
import org.apache.flume.EventDeliveryException;
import org.apache.flume.Sink.Status;

/**
 * Where Flume's {@code process()} meets the workers. They start batches only while a call waits for
 * its answer, so a standby sink takes nothing, and what becomes of their batches is that answer.
 */
final class Demand {
  /** After BACKOFF Flume sleeps for up to 5 s, which a short lull should not cost. */
  private static final long PATIENCE_NANOS = SECONDS.toNanos(3);

  private boolean waiting;
  private long waitingSince;
  private boolean delivered;
  private String failure;
  private int heldBatches;
  private int batches;
  private int openTransactions;
  private boolean closed;

  /** The body of {@code process()}. */
  synchronized Status awaitAnswer() throws EventDeliveryException {
    // A held batch keeps failing every call: a failover group starves its standby on BACKOFF.
    if (heldBatches == 0) {
      failure = null;
      if (!delivered) {
        letWorkersTake();
      }
    }
    if (failure != null) {
      EventDeliveryException exception = new EventDeliveryException(failure);
      // Flume logs it every 5 s, and this thread's stack explains nothing.
      exception.setStackTrace(new StackTraceElement[0]);
      throw exception;
    }
    Status status = delivered ? Status.READY : Status.BACKOFF;
    delivered = false;
    return status;
  }

  private void letWorkersTake() {
    waiting = true;
    waitingSince = System.nanoTime();
    notifyAll();
    try {
      while (waiting && !closed) {
        wait();
      }
    } catch (InterruptedException stopping) {
      Thread.currentThread().interrupt();
    }
    waiting = false;
  }

  /** Blocks a worker until Flume wants a batch. False once the sink is stopping. */
  synchronized boolean awaitCall() throws InterruptedException {
    while (!waiting && !closed) {
      wait();
    }
    return !closed;
  }

  synchronized void transactionOpened() {
    openTransactions++;
  }

  synchronized void transactionClosed() {
    openTransactions--;
    if (closed) {
      notifyAll();
    }
  }

  synchronized void batchStarted() {
    batches++;
  }

  synchronized void batchEnded() {
    batches--;
  }

  /** Those that are filling or in flight. */
  synchronized int batches() {
    return batches;
  }

  /** Workers on a Kafka channel wait side by side, so an open transaction does not mean work. */
  synchronized void channelWasEmpty() {
    if (batches == 0 && System.nanoTime() - waitingSince >= PATIENCE_NANOS) {
      answer();
    }
  }

  synchronized void delivered() {
    delivered = true;
    answer();
  }

  synchronized void failed(String problem) {
    failure = problem;
    delivered = false;
    answer();
  }

  /** Fails every call until {@link #released}. */
  synchronized void held(String problem) {
    heldBatches++;
    failed(problem);
  }

  synchronized void released() {
    heldBatches--;
  }

  synchronized void close() {
    closed = true;
    notifyAll();
  }

  synchronized boolean isClosed() {
    return closed;
  }

  /** After {@link #close}: returns whether every transaction ended in time. */
  synchronized boolean awaitTransactions(long time, TimeUnit unit) throws InterruptedException {
    long deadline = System.nanoTime() + unit.toNanos(time);
    while (openTransactions > 0 && deadline - System.nanoTime() > 0) {
      NANOSECONDS.timedWait(this, deadline - System.nanoTime());
    }
    return openTransactions == 0;
  }

  private void answer() {
    waiting = false;
    notifyAll();
  }
}
