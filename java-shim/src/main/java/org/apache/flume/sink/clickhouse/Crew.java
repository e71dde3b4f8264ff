package org.apache.flume.sink.clickhouse;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import org.apache.flume.Channel;
import org.apache.flume.EventDeliveryException;
import org.apache.flume.Sink.Status;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The threads of a started sink: its workers, and a timer for their deadlines and the log. */
final class Crew {
  private static final Logger LOG = LoggerFactory.getLogger(ClickHouseSink.class);

  /** The core recurses into nested values, and a native stack overflow would end the JVM. */
  private static final long STACK_BYTES = 8 << 20;

  private static final long LOG_DRAIN_MILLIS = 200;
  private static final long SECONDS_UNHURRIED = 2;
  private static final long SECONDS_HURRIED = 4;
  private static final long SECONDS_TO_ROLL_BACK = 10;

  private final String name;
  private final long sink;
  private final Demand demand = new Demand();
  private final ScheduledThreadPoolExecutor timer;
  private final List<BatchFiller> fillers = new ArrayList<>();
  private final List<Worker> workers = new ArrayList<>();
  private final List<Thread> threads = new ArrayList<>();

  private Crew(String name, long sink) {
    this.name = name;
    this.sink = sink;
    timer = new ScheduledThreadPoolExecutor(1, task -> thread(task, "timer"));
    timer.setRemoveOnCancelPolicy(true);
  }

  static Crew start(String name, long sink, Channel channel, ClickHouseSinkCounter counter) {
    int[] batching = Core.batching(sink);
    Crew crew = new Crew(name, sink);
    try {
      crew.startThreads(batching, channel, counter);
    } catch (RuntimeException | Error error) {
      crew.stop();
      throw error;
    }
    return crew;
  }

  Status process() throws EventDeliveryException {
    return demand.awaitAnswer();
  }

  /** Delivers the batches in hand if the server takes them within seconds, or else rolls back. */
  void stop() {
    demand.close();
    fillers.forEach(BatchFiller::stop);
    boolean interrupted = Thread.interrupted();
    try {
      if (!demand.awaitTransactions(SECONDS_UNHURRIED, SECONDS)) {
        Core.hurry(sink);
        demand.awaitTransactions(SECONDS_HURRIED, SECONDS);
      }
    } catch (InterruptedException impatient) {
      interrupted = true;
    }
    workers.forEach(Worker::giveUp);
    Core.abort(sink);
    try {
      joinThreads();
    } catch (InterruptedException impatient) {
      interrupted = true;
    }
    timer.shutdown();
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  private void startThreads(int[] batching, Channel channel, ClickHouseSinkCounter counter) {
    timer.scheduleWithFixedDelay(CoreLog::drain, 0, LOG_DRAIN_MILLIS, MILLISECONDS);
    BatchFiller filler = null;
    Lock fillTurn = null;
    for (int number = 1; number <= batching[0]; number++) {
      // A Kafka channel gives each thread partitions of its own, so there is nothing to share.
      if (filler == null || ChannelKind.KAFKA.includes(channel)) {
        filler = new BatchFiller(channel, batching[1], batching[2], batching[3], timer);
        fillers.add(filler);
        fillTurn = new ReentrantLock(true);
      }
      Worker worker = new Worker(Core.openWorker(sink), channel, filler, fillTurn, demand, counter);
      Thread thread = thread(worker, "worker-" + number);
      workers.add(worker);
      threads.add(thread);
      thread.start();
    }
  }

  private void joinThreads() throws InterruptedException {
    long deadline = System.nanoTime() + SECONDS.toNanos(SECONDS_TO_ROLL_BACK);
    for (Thread thread : threads) {
      NANOSECONDS.timedJoin(thread, deadline - System.nanoTime());
      if (thread.isAlive()) {
        LOG.warn("{} is still busy, and will end its transaction when it can", thread.getName());
      }
    }
  }

  private Thread thread(Runnable task, String role) {
    Thread thread = new Thread(null, task, "clickhouse-" + name + "-" + role, STACK_BYTES);
    thread.setDaemon(true);
    return thread;
  }
}
