package bench;

import java.util.ArrayList;
import java.util.List;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.EventDeliveryException;
import org.apache.flume.Transaction;
import org.apache.flume.conf.Configurable;
import org.apache.flume.instrumentation.SinkCounter;
import org.apache.flume.sink.AbstractSink;

/** Takes batches and commits them. By itself it stores nothing, which shows the channel's limit. */
public class BaselineSink extends AbstractSink implements Configurable {
  private int batchSize;
  private SinkCounter counter;

  @Override
  public void configure(Context context) {
    batchSize = context.getInteger("batchSize");
    counter = new SinkCounter(getName());
  }

  @Override
  public synchronized void start() {
    counter.start();
    super.start();
  }

  @Override
  public Status process() throws EventDeliveryException {
    Transaction transaction = getChannel().getTransaction();
    transaction.begin();
    try {
      List<byte[]> bodies = takeBatch();
      if (!bodies.isEmpty()) {
        store(bodies);
      }
      transaction.commit();
      counter.addToEventDrainSuccessCount(bodies.size());
      return bodies.isEmpty() ? Status.BACKOFF : Status.READY;
    } catch (Exception error) {
      transaction.rollback();
      throw new EventDeliveryException(error);
    } finally {
      transaction.close();
    }
  }

  void store(List<byte[]> bodies) throws Exception {}

  private List<byte[]> takeBatch() {
    var channel = getChannel();
    var bodies = new ArrayList<byte[]>(batchSize);
    while (bodies.size() < batchSize) {
      Event event = channel.take();
      if (event == null) {
        break;
      }
      bodies.add(event.getBody());
    }
    return bodies;
  }
}
