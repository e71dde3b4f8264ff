import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import org.apache.flume.Channel;
import org.apache.flume.Context;
import org.apache.flume.Sink;
import org.apache.flume.Transaction;
import org.apache.flume.channel.MemoryChannel;
import org.apache.flume.conf.Configurables;
import org.apache.flume.event.EventBuilder;

/**
 * An application with a channel and the sink inside it. It delivers the lines of standard input as
 * one batch, and prints a JMX snapshot of the first two. The arguments are the sink's KEY=VALUE.
 */
public final class EmbeddedHost {
  private EmbeddedHost() {}

  public static void main(String[] args) throws Exception {
    Channel channel = new MemoryChannel();
    channel.setName("c1");
    Configurables.configure(channel, new Context());
    channel.start();

    Context keys = new Context();
    for (String key : args) {
      keys.put(key.split("=", 2)[0], key.split("=", 2)[1]);
    }
    Class<?> type = Class.forName("org.apache.flume.sink.clickhouse.ClickHouseSink");
    Sink sink = (Sink) type.getConstructor().newInstance();
    sink.setName("k1");
    Configurables.configure(sink, keys);
    sink.setChannel(channel);
    sink.start();

    MBeanServer beans = ManagementFactory.getPlatformMBeanServer();
    ObjectName bean = new ObjectName("org.apache.flume.sink:type=k1");
    beans.invoke(bean, "requestSnapshot", new Object[] {2}, new String[] {"int"});

    Transaction transaction = channel.getTransaction();
    transaction.begin();
    new BufferedReader(new InputStreamReader(System.in, UTF_8))
        .lines()
        .forEach(line -> channel.put(EventBuilder.withBody(line, UTF_8)));
    transaction.commit();
    transaction.close();

    System.out.println(sink.process());
    System.out.println(beans.invoke(bean, "readSnapshot", null, null));
    System.out.println(sink.process());
    sink.stop();
    channel.stop();
  }
}
