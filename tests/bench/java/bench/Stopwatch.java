package bench;

import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import javax.management.JMException;

/** Prints the clocks as the number of committed events passes each of `marks`. */
public final class Stopwatch extends Probe {
  @Override
  void measure() throws JMException, InterruptedException {
    long agent = ProcessHandle.current().pid();
    long server = context.getLong("serverPid", agent);
    for (String mark : context.getString("marks").split(" ")) {
      while (committed() < Long.parseLong(mark)) {
        Thread.sleep(2);
      }
      long[] clocks = {committed(), System.nanoTime(), cpu(agent), cpu(server), collecting()};
      System.out.println("MARK " + Arrays.toString(clocks));
    }
  }

  private static long cpu(long pid) {
    return ProcessHandle.of(pid).orElseThrow().info().totalCpuDuration().orElseThrow().toNanos();
  }

  private static long collecting() {
    long millis = 0;
    for (GarbageCollectorMXBean collector : ManagementFactory.getGarbageCollectorMXBeans()) {
      millis += collector.getCollectionTime();
    }
    return millis * 1_000_000;
  }
}
