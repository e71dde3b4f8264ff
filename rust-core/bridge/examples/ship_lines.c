// Ships the lines of standard input to ClickHouse.
//
//     ship_lines host=localhost table=app_log < app.log

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "flume_clickhouse.h"

enum { BATCH_SIZE = 10000, MAX_KEYS = 100, ROUNDS = 3 };

static int ship(flume_clickhouse_sink *sink, const flume_clickhouse_event *events, size_t count) {
  flume_clickhouse_receipt receipt = {0};
  flume_clickhouse_status status = flume_clickhouse_write(sink, events, count, &receipt);
  // Writing an unfinished batch again could double its rows. Resuming it sends the same token.
  for (int round = 1; status == FLUME_CLICKHOUSE_UNFINISHED && round < ROUNDS; round++) {
    fprintf(stderr, "resuming: %s\n", flume_clickhouse_last_error());
    sleep(1);
    status = flume_clickhouse_resume(sink, &receipt);
  }
  if (status != FLUME_CLICKHOUSE_DONE) {
    fprintf(stderr, "cannot write: %s\n", flume_clickhouse_last_error());
    return 0;
  }
  printf("%zu events: %zu rows, %zu set aside\n", receipt.events, receipt.rows, receipt.rejected);
  return 1;
}

static size_t read_batch(flume_clickhouse_event *events) {
  static const flume_clickhouse_pair header = {"source", "stdin"};
  size_t count = 0;
  while (count < BATCH_SIZE) {
    char *line = NULL;
    size_t capacity = 0;
    ssize_t length = getline(&line, &capacity, stdin);
    if (length < 0) {
      free(line);
      break;
    }
    events[count++] = (flume_clickhouse_event){line, (size_t)length, &header, 1};
  }
  return count;
}

int main(int argc, char **argv) {
  flume_clickhouse_pair keys[MAX_KEYS];
  size_t key_count = 0;
  for (int i = 1; i < argc; i++) {
    char *equals = strchr(argv[i], '=');
    if (!equals || key_count == MAX_KEYS) {
      fprintf(stderr, "usage: %s KEY=VALUE... < FILE\n", argv[0]);
      return 2;
    }
    *equals = '\0';
    keys[key_count++] = (flume_clickhouse_pair){argv[i], equals + 1};
  }

  flume_clickhouse_sink *sink = flume_clickhouse_open("ship_lines", keys, key_count);
  if (!sink) {
    fprintf(stderr, "cannot open: %s\n", flume_clickhouse_last_error());
    return 2;
  }

  static flume_clickhouse_event events[BATCH_SIZE];
  int shipped = 1;
  size_t count;
  while (shipped && (count = read_batch(events)) > 0) {
    shipped = ship(sink, events, count);
    for (size_t i = 0; i < count; i++) {
      free((void *)events[i].body);
    }
  }
  flume_clickhouse_close(sink);
  return shipped ? 0 : 1;
}
