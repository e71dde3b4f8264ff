package org.apache.flume.sink.clickhouse;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.conf.ConfigurationException;
import org.apache.flume.interceptor.Interceptor;

/**
 * Folds a source's batch into a few large events, which {@link ClickHouseSink} unfolds. The channel
 * then handles hundreds of lines for the price of one. docs/packing.md has the keys.
 */
public final class PackInterceptor implements Interceptor {
  private final PackWriter writer;
  private final String[] groupBy;

  private PackInterceptor(int maxBytes, String[] groupBy) {
    this.writer = new PackWriter(maxBytes);
    this.groupBy = groupBy;
  }

  @Override
  public void initialize() {}

  @Override
  public Event intercept(Event event) {
    return intercept(Collections.singletonList(event)).get(0);
  }

  @Override
  public List<Event> intercept(List<Event> events) {
    List<Event> packs = new ArrayList<>();
    for (List<Event> group : groups(events)) {
      writer.pack(group, packs);
    }
    return packs;
  }

  @Override
  public void close() {}

  private Collection<List<Event>> groups(List<Event> events) {
    if (groupBy.length == 0) {
      return Collections.singletonList(events);
    }
    Map<List<String>, List<Event>> groups = new LinkedHashMap<>();
    String[] values = new String[groupBy.length];
    List<String> key = Arrays.asList(values);
    for (Event event : events) {
      Map<String, String> headers = event.getHeaders();
      for (int i = 0; i < values.length; i++) {
        values[i] = headers == null ? null : headers.get(groupBy[i]);
      }
      List<Event> group = groups.get(key);
      if (group == null) {
        group = new ArrayList<>();
        groups.put(new ArrayList<>(key), group);
      }
      group.add(event);
    }
    return groups.values();
  }

  /** The interceptor's {@code type}. */
  public static final class Builder implements Interceptor.Builder {
    private static final List<String> KEYS = Arrays.asList("type", "maxBytes", "groupBy");
    private static final int LEAST_BYTES = 1 << 10;
    private static final int MOST_BYTES = 16 << 20;

    private int maxBytes = 256 << 10;
    private String[] groupBy = {};

    @Override
    public void configure(Context context) {
      for (String key : Contexts.keys(context).keySet()) {
        if (!KEYS.contains(key)) {
          throw new ConfigurationException(
              "unknown key `" + key + "`; the packing interceptor has `maxBytes` and `groupBy`");
        }
      }
      maxBytes = parseMaxBytes(context.getString("maxBytes", Integer.toString(maxBytes)));
      String[] names = context.getString("groupBy", "").split("[\\s,]+");
      groupBy = Arrays.stream(names).filter(name -> !name.isEmpty()).toArray(String[]::new);
    }

    @Override
    public Interceptor build() {
      return new PackInterceptor(maxBytes, groupBy);
    }

    private static int parseMaxBytes(String text) {
      int bytes = text.matches("\\d{1,9}") ? Integer.parseInt(text) : 0;
      if (bytes < LEAST_BYTES || bytes > MOST_BYTES) {
        throw new ConfigurationException(
            String.format(
                "`maxBytes` is \"%s\": expected a whole number from %s to %s",
                text, LEAST_BYTES, MOST_BYTES));
      }
      return bytes;
    }
  }
}
