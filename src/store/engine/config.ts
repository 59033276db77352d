import { LOOPBACK } from './control.js';
import { USERNAME } from './record.js';

/** The name that `clickhouse local` reads by default, which lets a build that takes no such option serve too. */
export const CONFIG_FILE = 'clickhouse-local.xml';
export const PORT_FILE = 'port';

const MIB = 1 << 20;

/**
 * The configuration of `clickhouse local`, users included. Paths are relative to the folder of one launch, so the
 * name of a home never has to survive XML or SQL.
 */
export function engineConfig(password: string): string {
  const authorization = `Basic ${Buffer.from(`${USERNAME}:${password}`).toString('base64')}`;
  return `<clickhouse>
  <user_files_path>files/</user_files_path>

  <listen_host>${LOOPBACK}</listen_host>
  <http_port>0</http_port>
  <!-- The launcher's user cannot have a password, so the only handler demands the other user's credentials. -->
  <http_handlers>
    <rule>
      <headers><Authorization>${authorization}</Authorization></headers>
      <handler><type>dynamic_query_handler</type></handler>
    </rule>
  </http_handlers>

  <mark_cache_size>${64 * MIB}</mark_cache_size>
  <index_mark_cache_size>${16 * MIB}</index_mark_cache_size>
  <uncompressed_cache_size>0</uncompressed_cache_size>
  <merges_mutations_memory_usage_soft_limit>${1024 * MIB}</merges_mutations_memory_usage_soft_limit>
  <background_schedule_pool_size>16</background_schedule_pool_size>
  <!-- A deletion is a task for each part. One that finds the pool full sleeps for up to a second. -->
  <background_merges_mutations_concurrency_ratio>16</background_merges_mutations_concurrency_ratio>
  <database_atomic_delay_before_drop_table_sec>0</database_atomic_delay_before_drop_table_sec>
  <merge_tree>
    <!-- Replaced parts may go this early only because the part that replaces them is synced first. -->
    <old_parts_lifetime>1</old_parts_lifetime>
    <min_rows_to_fsync_after_merge>1</min_rows_to_fsync_after_merge>
    <fsync_part_directory>1</fsync_part_directory>
    <cleanup_delay_period>1</cleanup_delay_period>
    <cleanup_delay_period_random_add>1</cleanup_delay_period_random_add>
    <max_cleanup_delay_period>5</max_cleanup_delay_period>
    <!-- No statement here has a join order to choose, and statistics would hash every value in every merge. -->
    <auto_statistics_types></auto_statistics_types>
  </merge_tree>

  <users_config>${CONFIG_FILE}</users_config>
  <profiles>
    <default>
      <async_insert>0</async_insert>
      <!-- There are no system logs to receive any of this, and gathering it adds to every small query. -->
      <log_queries>0</log_queries>
      <log_processors_profiles>0</log_processors_profiles>
      <query_profiler_real_time_period_ns>0</query_profiler_real_time_period_ns>
      <query_profiler_cpu_time_period_ns>0</query_profiler_cpu_time_period_ns>
      <memory_profiler_step>0</memory_profiler_step>
      <!-- Compiling stalls a small query for tens of milliseconds, and the large ones work on bytes, which it leaves alone. -->
      <compile_expressions>0</compile_expressions>
      <compile_aggregate_expressions>0</compile_aggregate_expressions>
      <compile_sort_description>0</compile_sort_description>
      <database_atomic_wait_for_drop_and_detach_synchronously>1</database_atomic_wait_for_drop_and_detach_synchronously>
      <max_bytes_before_external_group_by>${768 * MIB}</max_bytes_before_external_group_by>
      <max_bytes_before_external_sort>${512 * MIB}</max_bytes_before_external_sort>
    </default>
  </profiles>
  <quotas><default/></quotas>
  <users>
    <default>
      <password/>
      <networks><ip>${LOOPBACK}</ip><ip>::1</ip></networks>
      <grants>
        <query>GRANT SYSTEM LISTEN, CREATE TEMPORARY TABLE, FILE ON *.*</query>
      </grants>
    </default>
    <${USERNAME}>
      <password>${password}</password>
      <networks><ip>${LOOPBACK}</ip></networks>
    </${USERNAME}>
  </users>
</clickhouse>
`;
}

/**
 * What the launcher runs: listen on a port that the system picks, say which, and wait for the end of standard input.
 * That pipe comes from the supervisor, so the engine cannot outlive it.
 */
export const LAUNCHER_QUERY = `SYSTEM START LISTEN HTTP;
SELECT getServerPort('http_port') INTO OUTFILE '${PORT_FILE}' FORMAT TSV;
SELECT * FROM file(stdin, LineAsString, 'line String') FORMAT Null`;
