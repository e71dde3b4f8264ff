package org.apache.flume.sink.clickhouse;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Moves the core's log records to Flume's log. Java fetches them, so Rust never calls the JVM. */
final class CoreLog {
  private static final Logger LOG = LoggerFactory.getLogger(ClickHouseSink.class);

  private CoreLog() {}

  static synchronized void drain() {
    int level = LOG.isDebugEnabled() ? 4 : LOG.isInfoEnabled() ? 3 : LOG.isWarnEnabled() ? 2 : 1;
    for (String record : Core.drainLog(level)) {
      String message = record.substring(1);
      switch (record.charAt(0)) {
        case '1':
          LOG.error(message);
          break;
        case '2':
          LOG.warn(message);
          break;
        case '3':
          LOG.info(message);
          break;
        default:
          LOG.debug(message);
      }
    }
  }
}
