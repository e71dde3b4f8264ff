#ifndef FLUME_CLICKHOUSE_H
#define FLUME_CLICKHOUSE_H

/* Written by cbindgen from src/c_api.rs: run `make header`. docs/c-api.md has the guide. */

#include <stddef.h>

typedef enum flume_clickhouse_status {
  // Every event is in the table or in the dead letters.
  FLUME_CLICKHOUSE_DONE = 0,
  // Nothing was stored, and the sink has dropped the batch. Write it again later.
  FLUME_CLICKHOUSE_NOT_STORED = 1,
  // Some of it may be stored, and the sink has kept the batch. Call flume_clickhouse_resume.
  FLUME_CLICKHOUSE_UNFINISHED = 2,
  // A wrong call, which changed nothing; or a bug in the library, which leaves the batch in doubt.
  FLUME_CLICKHOUSE_ERROR = 3,
} flume_clickhouse_status;

// An open sink. Calls on it from several threads take turns.
typedef struct flume_clickhouse_sink flume_clickhouse_sink;

// A configuration key or an event's header, as two NUL-terminated strings.
typedef struct flume_clickhouse_pair {
  const char *key;
  const char *value;
} flume_clickhouse_pair;

// A pointer may be NULL where its length or count is 0.
typedef struct flume_clickhouse_event {
  const void *body;
  size_t body_length;
  const struct flume_clickhouse_pair *headers;
  size_t header_count;
} flume_clickhouse_event;

// What became of a batch.
typedef struct flume_clickhouse_receipt {
  size_t events;
  size_t rows;
  // Events that went to the dead letters.
  size_t rejected;
} flume_clickhouse_receipt;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0".
const char *flume_clickhouse_version(void);

// Why this thread's last failed call failed. Never NULL, and valid until its next failure.
const char *flume_clickhouse_last_error(void);

// Opens a sink with the keys of the Flume sink, and makes no connection yet. Returns NULL on failure.
//
// # Safety
// `name` is a NUL-terminated string, and `keys` points to `key_count` pairs.
struct flume_clickhouse_sink *flume_clickhouse_open(const char *name,
                                                    const struct flume_clickhouse_pair *keys,
                                                    size_t key_count);

// Delivers the events as one batch, and blocks until the server has answered or the retries are used up.
//
// # Safety
// `sink` is open, `events` points to `event_count` events, and `receipt` is NULL or writable.
enum flume_clickhouse_status flume_clickhouse_write(const struct flume_clickhouse_sink *sink,
                                                    const struct flume_clickhouse_event *events,
                                                    size_t event_count,
                                                    struct flume_clickhouse_receipt *receipt);

// Goes on with an unfinished batch, sending the same bytes with the same deduplication token.
//
// # Safety
// `sink` is open, and `receipt` is NULL or writable.
enum flume_clickhouse_status flume_clickhouse_resume(const struct flume_clickhouse_sink *sink,
                                                     struct flume_clickhouse_receipt *receipt);

// Closes a sink, and gives up an unfinished batch.
//
// # Safety
// `sink` is NULL, or open and in use by no other thread.
void flume_clickhouse_close(struct flume_clickhouse_sink *sink);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FLUME_CLICKHOUSE_H */
