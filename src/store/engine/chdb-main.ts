// A program that acts as `clickhouse`: node chdb-main.js LIBCHDB local ARGUMENTS...
import { DataType, isNullPointer, type JsExternal, load, open } from 'ffi-rs';

const [path = '', _local, ...options] = process.argv.slice(2);
const library = 'chdb';
const argv = ['clickhouse', ...options];

open({ library, path });
const result: JsExternal = load({
  library,
  funcName: 'chdb_query_cmdline',
  retType: DataType.External,
  paramsType: [DataType.I32, DataType.StringArray],
  paramsValue: [argv.length, argv],
});
const errorCall = { library, funcName: 'chdb_result_error', paramsType: [DataType.External], paramsValue: [result] };
if (!isNullPointer(load({ ...errorCall, retType: DataType.External }))) {
  console.error(load({ ...errorCall, retType: DataType.String }));
  process.exitCode = 1;
}
