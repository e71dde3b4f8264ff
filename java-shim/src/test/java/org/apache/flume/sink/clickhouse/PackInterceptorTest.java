package org.apache.flume.sink.clickhouse;

import static java.util.Arrays.asList;
import static java.util.Collections.singletonList;
import static org.apache.flume.sink.clickhouse.Channels.context;
import static org.apache.flume.sink.clickhouse.Channels.event;
import static org.apache.flume.sink.clickhouse.Channels.map;
import static org.apache.flume.sink.clickhouse.Channels.numbered;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.flume.Event;
import org.apache.flume.conf.ConfigurationException;
import org.apache.flume.interceptor.Interceptor;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class PackInterceptorTest {
  @Test
  void keepsEveryBodyAndHeaderInOrderWithinTheSizeLimit() {
    List<Event> events = new ArrayList<>();
    for (int n = 0; n < 1000; n++) {
      events.add(event("line " + n, "file", "日志.log", "group", "g" + n / 7));
    }
    List<String> before = Frames.describe(events);

    List<Event> packs = packer("maxBytes", "1024").intercept(Collections.unmodifiableList(events));

    List<String> unpacked = new ArrayList<>();
    for (Event pack : packs) {
      assertTrue(pack.getBody().length <= 1024);
      assertEquals(Frames.inPack(pack).size(), Pack.eventsIn(pack));
      unpacked.addAll(Frames.inPack(pack));
    }
    assertEquals(before, unpacked);
    assertEquals(before, Frames.describe(events));
    assertTrue(packs.size() < 30);
  }

  @Test
  void anEventOverTheLimitGetsAPackOfItsOwn() {
    List<Event> events =
        asList(event("a"), event(new String(new char[5000]), "k", "v"), event("b"));
    List<Event> packs = packer("maxBytes", "1024").intercept(events);
    assertEquals(3, packs.size());
    for (int n = 0; n < 3; n++) {
      assertEquals(Frames.describe(events.subList(n, n + 1)), Frames.inPack(packs.get(n)));
    }
  }

  @Test
  void thePackCarriesOnlyTheHeadersThatAllItsEventsShare() {
    Event first = event("a", "host", "h1", "offset", "0", "rare", "x");
    Event second = event("b", "host", "h1", "offset", "2");
    Event pack = packer().intercept(asList(first, second)).get(0);
    assertEquals(map("host", "h1", Pack.HEADER, Pack.id(pack.getBody())), pack.getHeaders());
  }

  @Test
  void groupByKeepsValuesApartAndEachGroupInOrder() {
    List<Event> events =
        asList(event("1", "app", "a"), event("2", "app", "b"), event("3"), event("4", "app", "a"));
    List<Event> packs = packer("groupBy", "app, zone").intercept(events);
    assertEquals(3, packs.size());
    assertEquals(asList("{app=a}1", "{app=a}4"), Frames.inPack(packs.get(0)));
    assertEquals("b", packs.get(1).getHeaders().get("app"));
    assertEquals(singletonList("{}3"), Frames.inPack(packs.get(2)));
  }

  @Test
  void aPackPassesThroughInItsPlace() {
    Event earlier = packer().intercept(event("inner"));
    List<Event> packs = packer().intercept(asList(event("a"), earlier, event("b")));
    assertEquals(singletonList("{}a"), Frames.inPack(packs.get(0)));
    assertSame(earlier, packs.get(1));
    assertEquals(singletonList("{}b"), Frames.inPack(packs.get(2)));
  }

  @Test
  void aPackNeedsBothItsBodyAndItsHeader() {
    Event pack = packer().intercept(numbered(5)).get(0);
    assertFalse(Pack.isPack(event("line", Pack.HEADER, Pack.id(pack.getBody()))));
    assertEquals(5, Pack.eventsIn(pack));
    pack.getHeaders().put(Pack.HEADER, String.format("%032d", 0));
    assertEquals(1, Pack.eventsIn(pack));
  }

  @Test
  void idsNeverRepeatAcrossThreadsOrInterceptors() {
    List<Interceptor> packers = asList(packer(), packer());
    long distinct =
        numbered(2000).parallelStream()
            .flatMap(event -> packers.stream().map(packer -> packer.intercept(event)))
            .map(pack -> pack.getHeaders().get(Pack.HEADER))
            .filter(id -> id.matches("[0-9a-f]{32}"))
            .distinct()
            .count();
    assertEquals(4000, distinct);
  }

  @Test
  void noEventsMakeNoPack() {
    assertTrue(packer().intercept(Collections.emptyList()).isEmpty());
  }

  @ParameterizedTest
  @ValueSource(strings = {"maxBytes=1", "maxBytes=1MB", "maxBytes=99999999999", "maxbytes=2048"})
  void refusesABadKeyByName(String key) {
    Exception error = assertThrows(ConfigurationException.class, () -> packer(key.split("=")));
    assertTrue(error.getMessage().contains("`" + key.split("=")[0] + "`"), error.getMessage());
  }

  private static Interceptor packer(String... keys) {
    Interceptor.Builder builder = new PackInterceptor.Builder();
    builder.configure(context(keys));
    return builder.build();
  }
}
