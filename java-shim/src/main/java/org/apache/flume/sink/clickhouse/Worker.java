package org.apache.flume.sink.clickhouse;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import org.apache.flume.Channel;
import org.apache.flume.ChannelException;
import org.apache.flume.Transaction;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Runs one transaction after another. It has a thread of its own because Flume interrupts its
 * runner to stop it, and an interrupted thread cannot commit to a file channel.
 */
final class Worker implements Runnable, BatchFiller.Batch {
  private static final Logger LOG = LoggerFactory.getLogger(ClickHouseSink.class);

  /** The core does not back off once the sink is stopping. */
  private static final long STOPPING_PAUSE_MILLIS = 100;

  private static final int COMMIT_ATTEMPTS = 3;

  private final long handle;
  private final Channel channel;
  private final BatchFiller filler;
  private final Lock fillTurn;
  private final Demand demand;
  private final ClickHouseSinkCounter counter;

  private volatile boolean givingUp;
  private Transaction transaction;
  private boolean hasBatch;
  private String lastCrash;

  Worker(
      long handle,
      Channel channel,
      BatchFiller filler,
      Lock fillTurn,
      Demand demand,
      ClickHouseSinkCounter counter) {
    this.handle = handle;
    this.channel = channel;
    this.filler = filler;
    this.fillTurn = fillTurn;
    this.demand = demand;
    this.counter = counter;
  }

  @Override
  public void run() {
    while (!demand.isClosed()) {
      try {
        if (takeBatch()) {
          deliverBatch();
        }
      } catch (Throwable error) {
        // Errors too: a transaction left open on a memory channel loses its events.
        recover(error);
      }
    }
    Core.closeWorker(handle);
  }

  /** Lets a batch that is in doubt go back to the channel. */
  void giveUp() {
    givingUp = true;
  }

  /** If true, the transaction is still open. Workers take turns, so that batches come out full. */
  private boolean takeBatch() throws InterruptedException {
    fillTurn.lock();
    try {
      if (!demand.awaitCall()) {
        return false;
      }
      if (!Core.prepare(handle)) {
        fail(Core.problem(handle));
        return false;
      }
      begin();
      BatchFiller.Result result = filler.fill(this);
      counter.countBatch(result);
      if (result == BatchFiller.Result.EMPTY) {
        // The spillable channel cannot roll back an empty transaction.
        commit();
        demand.channelWasEmpty();
      }
      return result != BatchFiller.Result.EMPTY;
    } finally {
      fillTurn.unlock();
    }
  }

  @Override
  public void start() {
    hasBatch = true;
    demand.batchStarted();
  }

  @Override
  public void append(byte[] frames, int length) {
    Core.append(handle, frames, length);
  }

  @Override
  public boolean isAlone() {
    return demand.batches() == 1;
  }

  private void deliverBatch() {
    counter.addToEventDrainAttemptCount(Core.seal(handle));
    int outcome = Core.deliver(handle);
    if (outcome == Core.HELD) {
      outcome = deliverHeldBatch();
    }
    if (outcome >= 0) {
      commit();
      counter.addToEventDrainSuccessCount(outcome);
      lastCrash = null;
      demand.delivered();
    } else {
      String problem = Core.problem(handle);
      rollBack();
      fail(problem);
    }
  }

  /** Only the open transaction identifies the batch, so it stays open whatever Flume does. */
  private int deliverHeldBatch() {
    demand.held(Core.problem(handle));
    try {
      int outcome = Core.HELD;
      while (outcome == Core.HELD && !givingUp) {
        fail(Core.problem(handle));
        if (demand.isClosed()) {
          LockSupport.parkNanos(MILLISECONDS.toNanos(STOPPING_PAUSE_MILLIS));
        }
        outcome = Core.deliver(handle);
      }
      return outcome;
    } finally {
      demand.released();
    }
  }

  private void fail(String problem) {
    counter.incrementEventWriteFail();
    demand.failed(problem);
  }

  private void recover(Throwable error) {
    try {
      if (transaction != null) {
        rollBack();
      }
    } catch (Throwable second) {
      LOG.error("Cannot roll back", second);
    }
    counter.incrementEventWriteOrChannelFail(error);
    String crash = error.toString();
    if (!crash.equals(lastCrash)) {
      LOG.error("A batch failed, and its events stay in the channel", error);
      lastCrash = crash;
    }
    demand.failed(crash);
  }

  private void begin() {
    Transaction fresh = channel.getTransaction();
    fresh.begin();
    transaction = fresh;
    demand.transactionOpened();
  }

  /** If the commit fails, the transaction stays open for {@link #recover} to roll back. */
  private void commit() {
    commitWithRetries(transaction);
    end(true);
  }

  /**
   * A source that Flume interrupts to stop it closes the file channel's log under us. The commit
   * that fails on that opens a new log and changes nothing else, and the rows are already stored.
   */
  static void commitWithRetries(Transaction transaction) {
    for (int attempt = 1; ; attempt++) {
      try {
        transaction.commit();
        return;
      } catch (ChannelException error) {
        if (attempt == COMMIT_ATTEMPTS) {
          throw error;
        }
        LOG.warn("Trying a commit again after: {}", error.toString());
      }
    }
  }

  private void rollBack() {
    try {
      transaction.rollback();
    } finally {
      end(false);
    }
  }

  private void end(boolean committed) {
    Transaction ended = transaction;
    transaction = null;
    try {
      if (hasBatch) {
        hasBatch = false;
        demand.batchEnded();
        Core.finish(handle, committed);
      }
    } finally {
      demand.transactionClosed();
      ended.close();
    }
  }
}
