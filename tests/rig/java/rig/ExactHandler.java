package rig;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import javax.servlet.http.HttpServletRequest;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.source.http.HTTPSourceHandler;

/** Lets Flume's HTTP source take any bytes and headers, as framed by events.py. */
public final class ExactHandler implements HTTPSourceHandler {
  @Override
  public void configure(Context context) {}

  @Override
  public List<Event> getEvents(HttpServletRequest request) throws IOException {
    DataInputStream in = new DataInputStream(new BufferedInputStream(request.getInputStream()));
    List<Event> events = new ArrayList<>();
    for (int left = in.readInt(); left > 0; left--) {
      Map<String, String> headers = new HashMap<>();
      for (int headersLeft = in.readInt(); headersLeft > 0; headersLeft--) {
        headers.put(new String(field(in), UTF_8), new String(field(in), UTF_8));
      }
      events.add(EventBuilder.withBody(field(in), headers));
    }
    return events;
  }

  private static byte[] field(DataInputStream in) throws IOException {
    byte[] bytes = new byte[in.readInt()];
    in.readFully(bytes);
    return bytes;
  }
}
