export type QuerySettings = Record<string, string | number>;

const MIB = 1 << 20;

/** Every setting that correctness or memory depends on, since defaults vary between versions and users' profiles. */
export const QUERY_SETTINGS: QuerySettings = {
  // A write has happened, whole, when it is acknowledged.
  async_insert: 0,
  insert_deduplicate: 0,
  input_format_allow_errors_num: 0,
  input_format_allow_errors_ratio: 0,
  mutations_sync: 2,
  alter_sync: 2,
  max_partition_size_to_drop: 0,

  // A statement means what it says.
  enable_analyzer: 1,
  enable_positional_arguments: 1,
  prefer_column_name_to_alias: 0,
  final: 0,
  join_use_nulls: 0,
  join_default_strictness: 'ALL',
  data_type_default_nullable: 0,
  aggregate_functions_null_for_empty: 0,
  empty_result_for_aggregation_by_empty_set: 0,
  extremes: 0,
  output_format_json_quote_64bit_integers: 0,
  output_format_json_array_of_rows: 0,

  // A result is current and complete, or it is an error.
  use_query_cache: 0,
  limit: 0,
  offset: 0,
  read_overflow_mode: 'throw',
  read_overflow_mode_leaf: 'throw',
  result_overflow_mode: 'throw',
  timeout_overflow_mode: 'throw',
  group_by_overflow_mode: 'throw',
  sort_overflow_mode: 'throw',
  distinct_overflow_mode: 'throw',
  set_overflow_mode: 'throw',
  join_overflow_mode: 'throw',
  // The reply is held until the query has ended, so a failure is an HTTP error and never text after binary rows.
  wait_end_of_query: 1,
  http_response_buffer_size: 32 * MIB,

  max_bytes_before_external_group_by: 1280 * MIB,
  max_bytes_before_external_sort: 768 * MIB,
  max_bytes_ratio_before_external_group_by: 0,
  max_bytes_ratio_before_external_sort: 0,
};

/** ClickHouse Cloud has one copy of the data, and every insert is confirmed. A read must only look for the last one. */
export const CLOUD_SETTINGS: QuerySettings = { select_sequential_consistency: 1 };

/** What replicated tables need on top of `QUERY_SETTINGS`. */
export const REPLICA_SETTINGS: QuerySettings = {
  // A read sees the last acknowledged insert or fails. That holds only for inserts that reach a majority one at a time.
  ...CLOUD_SETTINGS,
  insert_quorum: 'auto',
  insert_quorum_parallel: 0,
  max_insert_threads: 1,
  enable_parallel_replicas: 0,

  // A replica that is down stops no deletion. Only the writer depends on rows being gone, and it keeps to one replica.
  mutations_sync: 1,
  alter_sync: 1,
  distributed_ddl_output_mode: 'none_only_active',
};

/** A long statement sends nothing until it ends. These headers keep a proxy from closing its connection as idle. */
export const HEARTBEAT: QuerySettings = {
  send_progress_in_http_headers: 1,
  http_headers_progress_interval_ms: 30000,
};

/** For a statement that drops or empties tables, which a server otherwise refuses above 50 GB. */
export const DROP_ANY_SIZE = { long: true, settings: { max_table_size_to_drop: 0 } };
