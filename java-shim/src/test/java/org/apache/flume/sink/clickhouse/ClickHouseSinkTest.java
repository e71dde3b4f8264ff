package org.apache.flume.sink.clickhouse;

import static java.util.Collections.singletonList;
import static org.apache.flume.sink.clickhouse.Channels.context;
import static org.apache.flume.sink.clickhouse.Channels.numbered;
import static org.apache.flume.sink.clickhouse.Channels.put;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Path;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import javax.management.RuntimeMBeanException;
import org.apache.flume.Channel;
import org.apache.flume.EventDeliveryException;
import org.apache.flume.FlumeException;
import org.apache.flume.Transaction;
import org.apache.flume.conf.ConfigurationException;
import org.apache.flume.lifecycle.LifecycleState;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** The sink with the real core and no server. tests/ has the ones that store rows. */
@Timeout(120)
class ClickHouseSinkTest {
  private final Channel channel = Channels.memory("keep-alive", "0");
  private final ClickHouseSink sink = new ClickHouseSink();
  @TempDir Path state;

  @BeforeEach
  void name() {
    sink.setName("k1");
    sink.setChannel(channel);
  }

  @AfterEach
  void stop() {
    sink.stop();
    channel.stop();
  }

  @Test
  void anUnknownKeyFailsWithTheNearestValidOne() {
    Exception error =
        assertThrows(
            ConfigurationException.class,
            () -> sink.configure(context("host", "127.0.0.1", "table", "t", "batchsize😀", "5")));
    assertEquals(
        "unknown key `batchsize😀`; the nearest valid one is `batchSize`", error.getMessage());
  }

  @Test
  void configureTouchesNothing() throws IOException {
    configure();
    assertEquals(0, state.toFile().list().length);
    assertThrows(EventDeliveryException.class, sink::process);
  }

  @Test
  void eachStepIsSafeToRepeatAndStopLeavesNoWorker() throws IOException {
    sink.stop();
    configure();
    configure();
    for (int round = 0; round < 3; round++) {
      sink.start();
      sink.start();
      assertEquals(LifecycleState.START, sink.getLifecycleState());
      assertEquals(2, workerThreads());
      sink.stop();
      sink.stop();
      assertEquals(LifecycleState.STOP, sink.getLifecycleState());
      assertEquals(0, workerThreads());
    }
  }

  @Test
  void withNoServerProcessThrowsAndTheEventsStay() throws Exception {
    configure();
    put(channel, numbered(1));
    sink.start();
    assertThrows(EventDeliveryException.class, sink::process);
    sink.stop();

    Transaction transaction = channel.getTransaction();
    transaction.begin();
    assertEquals(Frames.describe(numbered(1)), Frames.describe(singletonList(channel.take())));
    transaction.commit();
    transaction.close();

    MBeanServer beans = ManagementFactory.getPlatformMBeanServer();
    ObjectName bean = new ObjectName("org.apache.flume.sink:type=k1");
    assertEquals(0L, beans.getAttribute(bean, "EventDrainSuccessCount"));
    assertEquals(1L, beans.getAttribute(bean, "EventWriteFail"));
    assertNotEquals(0L, beans.getAttribute(bean, "ConnectionFailedCount"));
    assertNotEquals("", beans.getAttribute(bean, "LastError"));
    assertThrows(RuntimeMBeanException.class, () -> beans.invoke(bean, "readSnapshot", null, null));
  }

  @Test
  void misuseOfTheCoreIsAnExceptionAndNoCrash() {
    NativeLibrary.load();
    String[] keys = {"host", "127.0.0.1", "table", "t"};
    long handle = Core.open("k1", state.toString(), keys, false, 0);
    long worker = Core.openWorker(handle);
    assertThrows(FlumeException.class, () -> Core.append(worker, new byte[1], 2));
    assertThrows(FlumeException.class, () -> Core.seal(worker));
    assertThrows(FlumeException.class, () -> Core.deliver(handle));
    assertThrows(FlumeException.class, () -> Core.validate(null, "", keys));
    Core.closeWorker(worker);
    Core.close(handle);
    Core.close(handle);
    assertThrows(FlumeException.class, () -> Core.prepare(worker));
    assertThrows(FlumeException.class, () -> Core.metrics(handle));
  }

  private void configure() throws IOException {
    try (ServerSocket closedAgain = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      sink.configure(
          context(
              "host", "127.0.0.1:" + closedAgain.getLocalPort(),
              "table", "t",
              "workers", "2",
              "retries", "0",
              "stateDir", state.toString()));
    }
  }

  private static long workerThreads() {
    return Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().startsWith("clickhouse-k1-worker"))
        .count();
  }
}
