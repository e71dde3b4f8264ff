package bench;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.flume.Channel;
import org.apache.flume.Context;
import org.apache.flume.Transaction;
import org.apache.flume.event.EventBuilder;

/** The lines of the file under the key `sample`, as an endless supply of events. */
final class Sample {
  private static final int LARGEST_PUT = 10_000;

  private final List<byte[]> lines = new ArrayList<>();
  private int next;

  Sample(Context context) {
    byte[] text;
    try {
      text = Files.readAllBytes(Path.of(context.getString("sample")));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    int start = 0;
    for (int end = 0; end < text.length; end++) {
      if (text[end] == '\n') {
        lines.add(Arrays.copyOfRange(text, start, end));
        start = end + 1;
      }
    }
  }

  void put(Channel channel, long events) {
    for (long left = events; left > 0; left -= LARGEST_PUT) {
      Transaction transaction = channel.getTransaction();
      transaction.begin();
      for (int i = 0; i < Math.min(left, LARGEST_PUT); i++) {
        channel.put(EventBuilder.withBody(lines.get(next)));
        next = (next + 1) % lines.size();
      }
      transaction.commit();
      transaction.close();
    }
  }
}
