package org.apache.flume.sink.clickhouse;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flume.Channel;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.Transaction;
import org.apache.flume.channel.MemoryChannel;
import org.apache.flume.channel.file.FileChannel;
import org.apache.flume.conf.Configurables;
import org.apache.flume.event.EventBuilder;

/** Flume's real channels, and events for them. */
final class Channels {
  private Channels() {}

  static Channel memory(String... keys) {
    return started(new MemoryChannel(), context(keys));
  }

  static Channel file(Path folder, String... keys) {
    Context context =
        context(
            "checkpointDir", folder.resolve("checkpoint").toString(),
            "dataDirs", folder.resolve("data").toString(),
            "capacity", "1000",
            "transactionCapacity", "100",
            "minimumRequiredSpace", "1048576");
    context.putAll(map(keys));
    return started(new FileChannel(), context);
  }

  static Context context(String... keys) {
    return new Context(map(keys));
  }

  static Map<String, String> map(String... pairs) {
    Map<String, String> map = new HashMap<>();
    for (int i = 0; i < pairs.length; i += 2) {
      map.put(pairs[i], pairs[i + 1]);
    }
    return map;
  }

  static Event event(String body, String... headers) {
    return EventBuilder.withBody(body, UTF_8, map(headers));
  }

  static List<Event> numbered(int count) {
    List<Event> events = new ArrayList<>();
    for (int n = 0; n < count; n++) {
      events.add(event("line " + n));
    }
    return events;
  }

  static void put(Channel channel, List<Event> events) {
    Transaction transaction = channel.getTransaction();
    transaction.begin();
    events.forEach(channel::put);
    transaction.commit();
    transaction.close();
  }

  /** Returns the transaction, still open. */
  static Transaction take(Channel channel, int count) {
    Transaction transaction = channel.getTransaction();
    transaction.begin();
    for (int n = 0; n < count; n++) {
      channel.take();
    }
    return transaction;
  }

  static Channel started(Channel channel, Context context) {
    channel.setName("c1");
    Configurables.configure(channel, context);
    channel.start();
    return channel;
  }
}
