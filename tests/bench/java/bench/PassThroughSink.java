package bench;

import com.clickhouse.data.ClickHouseFormat;
import java.io.IOException;
import java.io.OutputStream;
import java.util.List;

/** Joins the lines and lets the server parse them. */
public final class PassThroughSink extends ClientSink {
  @Override
  ClickHouseFormat wireFormat() {
    return json ? ClickHouseFormat.JSONEachRow : ClickHouseFormat.TabSeparated;
  }

  @Override
  void encode(List<byte[]> bodies, OutputStream out) throws IOException {
    for (byte[] line : bodies) {
      out.write(line);
      out.write('\n');
    }
  }
}
