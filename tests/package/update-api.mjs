// `npm run api` accepts a change to the public API.
import { writeFileSync } from 'node:fs';
import { committedReport, reportApi } from './api-report.mjs';

writeFileSync(committedReport, await reportApi());
