// Rewrites the table in docs/operators.md from the build in dist/. `--check` only compares.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type OperatorInfo, supportedOperators } from 'quant8';
import { root } from './process.ts';

const OLDEST_OPSET = 7;
const TABLE = /(?<=<!-- scripts\/operators\.ts writes this table\. -->\n\n)(\|.*\n)*/;

function rowOf({ name, sinceOpset, role, isRewritten }: OperatorInfo): string[] {
  // What a rewritten operator becomes has roles of its own.
  const treatment = isRewritten && role !== 'quantized' ? 'rewritten' : role;
  return [name, String(Math.max(sinceOpset, OLDEST_OPSET)), treatment];
}

/** With its columns aligned, like the other tables of the manual. */
function tableOf(header: string[], rows: string[][]): string {
  const widths = header.map((title, i) => Math.max(title.length, ...rows.map((row) => row[i]?.length ?? 0)));
  const line = (cells: string[]) => `| ${widths.map((width, i) => cells[i]?.padEnd(width)).join(' | ')} |\n`;
  return [header, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join('');
}

const path = join(root, 'docs', 'operators.md');
const page = readFileSync(path, 'utf8');
if (!TABLE.test(page)) throw new Error(`${path} has lost the comment that marks its table`);
const rows = (await supportedOperators()).map(rowOf);
const current = page.replace(TABLE, tableOf(['operator', 'from opset', 'role'], rows));

if (!process.argv.includes('--check')) writeFileSync(path, current);
else if (current !== page) throw new Error('docs/operators.md is out of date. Run `npx tsx scripts/operators.ts`.');
