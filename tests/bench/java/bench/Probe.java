package bench;

import java.lang.management.ManagementFactory;
import javax.management.JMException;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import org.apache.flume.Context;
import org.apache.flume.EventDrivenSource;
import org.apache.flume.conf.Configurable;
import org.apache.flume.source.AbstractSource;

/** Measures from inside the agent, in the place of a source, and prints for race.py to read. */
abstract class Probe extends AbstractSource implements EventDrivenSource, Configurable {
  private final MBeanServer beans = ManagementFactory.getPlatformMBeanServer();

  Context context;

  @Override
  public void configure(Context context) {
    this.context = context;
  }

  @Override
  public synchronized void start() {
    new Thread(this::measureAndExitOnError, getName()).start();
    super.start();
  }

  abstract void measure() throws JMException, InterruptedException;

  /** Events that sinks have committed. The channel counts a pack as one, so then ask the sink. */
  long committed() throws JMException {
    if (!context.getBoolean("packed", false)) {
      return counter("org.apache.flume.channel:type=c1", "EventTakeSuccessCount");
    }
    return counter("org.apache.flume.sink:type=k1", "EventDrainSuccessCount");
  }

  private long counter(String bean, String attribute) throws JMException {
    ObjectName name = new ObjectName(bean);
    return beans.isRegistered(name) ? (Long) beans.getAttribute(name, attribute) : 0;
  }

  private void measureAndExitOnError() {
    try {
      measure();
    } catch (JMException | InterruptedException | RuntimeException error) {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }
}
