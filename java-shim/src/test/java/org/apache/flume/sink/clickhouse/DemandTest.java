package org.apache.flume.sink.clickhouse;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.apache.flume.EventDeliveryException;
import org.apache.flume.Sink.Status;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(120)
class DemandTest {
  private final Demand demand = new Demand();
  private final ExecutorService runner = Executors.newSingleThreadExecutor();

  @AfterEach
  void stop() {
    runner.shutdownNow();
  }

  @Test
  void aDeliveredBatchAnswersReady() throws Exception {
    Future<Status> answer = call();
    demand.delivered();
    assertEquals(Status.READY, answer.get());
  }

  @Test
  void aFailureIsThrownWithNoStack() throws Exception {
    Future<Status> answer = call();
    demand.failed("down");
    Throwable thrown = assertThrows(ExecutionException.class, answer::get).getCause();
    assertEquals(EventDeliveryException.class, thrown.getClass());
    assertEquals("down", thrown.getMessage());
    assertEquals(0, thrown.getStackTrace().length);
  }

  @Test
  void aFailureBetweenCallsDoesNotStandInForANewAttempt() throws Exception {
    demand.failed("old news");
    Future<Status> answer = call();
    demand.delivered();
    assertEquals(Status.READY, answer.get());
  }

  @Test
  void aHeldBatchFailsEveryCallUntilItIsReleased() throws Exception {
    demand.held("in doubt");
    demand.delivered();
    assertThrows(EventDeliveryException.class, demand::awaitAnswer);
    assertThrows(EventDeliveryException.class, demand::awaitAnswer);
    demand.released();
    demand.delivered();
    assertEquals(Status.READY, demand.awaitAnswer());
  }

  @Test
  void anEmptyChannelAnswersBackoffWhileOtherWorkersWaitForEvents() throws Exception {
    Future<Status> answer = call();
    demand.transactionOpened();
    while (!answer.isDone()) {
      demand.channelWasEmpty();
      Thread.sleep(50);
    }
    assertEquals(Status.BACKOFF, answer.get());
  }

  @Test
  void anInterruptEndsTheCallAndStaysSet() throws Exception {
    Thread.currentThread().interrupt();
    assertEquals(Status.BACKOFF, demand.awaitAnswer());
    assertTrue(Thread.interrupted());
  }

  @Test
  void closingSendsWorkersHomeAndWaitsForTheirTransactions() throws Exception {
    demand.transactionOpened();
    Future<Boolean> worker = runner.submit(demand::awaitCall);
    demand.close();
    assertFalse(worker.get());
    assertFalse(demand.awaitTransactions(1, TimeUnit.MILLISECONDS));
    runner.execute(demand::transactionClosed);
    assertTrue(demand.awaitTransactions(1, TimeUnit.HOURS));
  }

  private Future<Status> call() throws InterruptedException {
    Future<Status> answer = runner.submit(demand::awaitAnswer);
    assertTrue(demand.awaitCall());
    return answer;
  }
}
