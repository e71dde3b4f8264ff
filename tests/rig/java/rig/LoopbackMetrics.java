package rig;

import com.google.gson.Gson;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import org.apache.flume.Context;
import org.apache.flume.instrumentation.MonitorService;
import org.apache.flume.instrumentation.util.JMXPollUtil;
import org.slf4j.LoggerFactory;

/** Serves the same JSON as Flume's HTTP monitoring, which cannot be confined to loopback. */
public final class LoopbackMetrics implements MonitorService {
  private int port;
  private HttpServer server;

  @Override
  public void configure(Context context) {
    port = context.getInteger("port");
  }

  @Override
  public void start() {
    try {
      server = HttpServer.create(new InetSocketAddress("127.0.0.1", port), 0);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    server.createContext("/", LoopbackMetrics::report);
    server.start();
    // agent.py waits for this line.
    LoggerFactory.getLogger(LoopbackMetrics.class).info("Serving metrics on port {}", port);
  }

  @Override
  public void stop() {
    server.stop(0);
  }

  private static void report(HttpExchange exchange) throws IOException {
    byte[] json = new Gson().toJson(JMXPollUtil.getAllMBeans()).getBytes(StandardCharsets.UTF_8);
    exchange.sendResponseHeaders(200, json.length);
    try (OutputStream body = exchange.getResponseBody()) {
      body.write(json);
    }
  }
}
