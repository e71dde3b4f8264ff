package bench;

import org.apache.flume.Context;
import org.apache.flume.channel.MemoryChannel;

/** Flume's memory channel, which is full by the time that Flume starts the sinks. */
public final class FilledMemoryChannel extends MemoryChannel {
  private Context context;

  @Override
  public void configure(Context context) {
    super.configure(context);
    this.context = context;
  }

  @Override
  public synchronized void start() {
    super.start();
    new Sample(context).put(this, context.getLong("events"));
    System.gc();
  }
}
