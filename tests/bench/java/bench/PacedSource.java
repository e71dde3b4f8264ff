package bench;

import java.util.ArrayList;
import java.util.List;
import javax.management.JMException;
import org.apache.flume.Channel;

/** Puts `perTick` events every 10 ms, and prints how long each such lot took to be committed. */
public final class PacedSource extends Probe {
  private static final long TICK_NANOS = 10_000_000;

  @Override
  void measure() throws JMException, InterruptedException {
    Channel channel = getChannelProcessor().getSelector().getAllChannels().get(0);
    Sample sample = new Sample(context);
    long perTick = context.getLong("perTick");
    int ticks = context.getInteger("ticks");
    List<Long> delays = new ArrayList<>();
    long start = System.nanoTime();
    for (long put = 0; delays.size() < ticks; Thread.sleep(1)) {
      long now = System.nanoTime() - start;
      // The flow goes on until the last timed lot is in, so that its batch fills like any other.
      for (; put * TICK_NANOS <= now; put++) {
        sample.put(channel, perTick);
      }
      for (long done = committed() / perTick; delays.size() < Math.min(done, ticks); ) {
        delays.add(System.nanoTime() - start - delays.size() * TICK_NANOS);
      }
    }
    System.out.println("DELAYS " + delays);
  }
}
