package bench;

import com.clickhouse.client.api.Client;
import com.clickhouse.client.api.insert.InsertSettings;
import com.clickhouse.data.ClickHouseFormat;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.util.List;
import org.apache.flume.Context;

/** A baseline on ClickHouse's official Java client. It reads the same keys as our sink. */
abstract class ClientSink extends BaselineSink {
  // The client compresses much faster from one large write than from many small ones.
  private final ByteArrayOutputStream body = new ByteArrayOutputStream();

  Client client;
  String table;
  boolean json;

  @Override
  public void configure(Context context) {
    super.configure(context);
    table = context.getString("table");
    json = context.getString("format").equals("json");
    String host = context.getString("host");
    var builder = new Client.Builder();
    builder.addEndpoint(host.contains("://") ? host : "http://" + host);
    builder.setDefaultDatabase(context.getString("database"));
    builder.setUsername(context.getString("user", "default"));
    builder.setPassword(context.getString("password", ""));
    builder.compressClientRequest(!"none".equals(context.getString("compression")));
    builder.compressServerResponse(false);
    builder.setClientNetworkBufferSize(1 << 20);
    client = builder.build();
  }

  abstract ClickHouseFormat wireFormat();

  abstract void encode(List<byte[]> bodies, OutputStream out) throws IOException;

  @Override
  void store(List<byte[]> bodies) throws Exception {
    body.reset();
    encode(bodies, body);
    client.insert(table, body::writeTo, wireFormat(), new InsertSettings()).get().close();
  }
}
