import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { committedReport, reportApi } from './api-report.mjs';

test('the public API is as the committed report says. If a change is meant, run `npm run api`', async () => {
  assert.equal(await reportApi(), readFileSync(committedReport, 'utf8'));
});
