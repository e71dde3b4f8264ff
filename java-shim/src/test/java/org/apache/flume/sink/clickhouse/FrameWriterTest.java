package org.apache.flume.sink.clickhouse;

import static java.util.Arrays.asList;
import static java.util.Collections.singletonList;
import static org.apache.flume.sink.clickhouse.Channels.event;
import static org.apache.flume.sink.clickhouse.Channels.map;
import static org.apache.flume.sink.clickhouse.Channels.numbered;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import org.apache.flume.Event;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FrameWriterTest {
  private static final String[] TEXTS = {"", "a", "b", "host", "é", "日志", "😀", "nul\0"};

  private final Frames frames = new Frames();

  @ParameterizedTest
  @ValueSource(ints = {4, 7, 64, 4096})
  void randomEventsSurviveAnyChunkSize(int chunkBytes) {
    Random random = new Random(chunkBytes);
    List<Event> events = new ArrayList<>();
    String[] headers = {};
    for (int n = 0; n < 2000; n++) {
      if (random.nextInt(3) == 0) {
        headers =
            random.ints(2 * random.nextInt(12)).mapToObj(i -> text(random)).toArray(String[]::new);
      }
      events.add(event(text(random), headers));
    }
    FrameWriter writer = new FrameWriter(chunkBytes, frames);
    for (Event event : events) {
      writer.setHeaders(event.getHeaders());
      long foretold = writer.sizeWith(event.getBody());
      writer.write(event.getBody());
      assertEquals(foretold, writer.size());
    }
    writer.flush();
    assertEquals(Frames.describe(events), frames.events());
    assertEquals(frames.size(), writer.size());
  }

  @Test
  void repeatedHeadersAreWrittenOnceARun() {
    FrameWriter writer = new FrameWriter(1024, frames);
    assertTrue(writer.setHeaders(map("file", "a.log")));
    writer.write(new byte[0]);
    long first = writer.size();
    assertFalse(writer.setHeaders(map("file", "a.log")));
    writer.write(new byte[0]);
    assertEquals(first + 8, writer.size());

    writer.restart();
    assertTrue(writer.setHeaders(map("file", "a.log")));
    writer.write(new byte[0]);
    writer.flush();
    assertEquals(singletonList("{file=a.log}"), frames.events());
  }

  @Test
  void nullsCountAsEmptyOrAbsent() {
    FrameWriter writer = new FrameWriter(1024, frames);
    writer.setHeaders(null);
    writer.write(null);
    writer.setHeaders(map("a", null, null, "b", "c", "d"));
    writer.write(null);
    writer.flush();
    assertEquals(asList("{}", "{c=d}"), frames.events());
  }

  @Test
  void allocatesNothingForEachEvent() {
    List<Event> events = numbered(50_000);
    for (int n = 0; n < 25_000; n++) {
      events.get(n).setHeaders(map("file", "a.log", "offset", Integer.toString(n / 2)));
    }
    FrameWriter writer = new FrameWriter(1024, (bytes, length) -> {});
    ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    @SuppressWarnings("deprecation") // Its successor is not in Java 8.
    long thread = Thread.currentThread().getId();
    long before = threads.getThreadAllocatedBytes(thread);
    for (Event event : events) {
      writer.setHeaders(event.getHeaders());
      writer.write(event.getBody());
    }
    long allocated = threads.getThreadAllocatedBytes(thread) - before;
    assertTrue(allocated < events.size(), allocated + " bytes");
  }

  private static String text(Random random) {
    int repeats = random.nextInt(20) == 0 ? 300 : 1;
    return String.join("", Collections.nCopies(repeats, TEXTS[random.nextInt(TEXTS.length)]));
  }
}
