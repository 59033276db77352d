import { viewOfExport } from '../../src/export/export-view.js';
import { openExport, type VerifyExportOptions } from '../../src/export/read-export.js';

export const openExportView = async (directory: string, options: VerifyExportOptions = {}) =>
  viewOfExport(await openExport(directory, options), options.progress);
