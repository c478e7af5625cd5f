// A database as lines, which any version of PostgreSQL can take: a header, each table's name and COPY text, each
// sequence's value, and an end.
import { pipeline } from 'node:stream/promises';
import pg from 'pg';
import { from as copyFrom, to as copyTo } from 'pg-copy-streams';
import { SetupError } from '../../lib/errors.js';
import { parseObject } from '../../lib/json.js';

/** Caches, and what a migration writes itself. */
const LEFT_OUT = ['migrations', 'snapshots', 'paces', 'reservations', 'writable'];
const END_OF_TABLE = '\\.';
const END = '{"end":true}';

/** All tables as of one moment, while the server goes on. `header` gets the migrations that they were made by. */
export async function* dump(url: string, header: (migrations: string[]) => object): AsyncGenerator<string | Buffer> {
  const client = new pg.Client(url).on('error', () => {});
  try {
    await client.connect();
    await client.query('begin isolation level repeatable read read only');
    const names = async (query: string): Promise<string[]> => (await client.query(query)).rows.map((row) => row.name);
    yield `${JSON.stringify(header(await names('select name from migrations order by name')))}\n`;
    for (const table of await names(`select tablename as name from pg_tables where schemaname = 'public' order by 1`)) {
      if (LEFT_OUT.includes(table)) continue;
      yield `${JSON.stringify({ table })}\n`;
      yield* client.query(copyTo(`copy ${pg.escapeIdentifier(table)} to stdout`));
      yield `${END_OF_TABLE}\n`;
    }
    // Sequences are outside the snapshot, so these are at least what the rows above have drawn.
    const { rows } = await client.query(`select sequencename as sequence, last_value as value from pg_sequences
      where schemaname = 'public' and last_value is not null order by 1`);
    for (const row of rows) yield `${JSON.stringify(row)}\n`;
    yield `${END}\n`;
  } finally {
    await client.end();
  }
}

/** Fills the empty tables of the same migrations from the lines after the header, all or nothing. */
export async function load(url: string, lines: AsyncIterator<Buffer>): Promise<void> {
  const next = async (): Promise<Buffer> => {
    const { done, value } = await lines.next();
    if (done) throw new SetupError('it stops before its end');
    return value;
  };
  async function* rows(): AsyncGenerator<Buffer> {
    for (let row = await next(); row.length !== 2 || row.toString() !== END_OF_TABLE; row = await next())
      yield Buffer.concat([row, Buffer.from('\n')]);
  }
  const client = new pg.Client(url).on('error', () => {});
  try {
    await client.connect();
    // Foreign keys are not checked, so the tables may come in any order.
    await client.query('begin; set local session_replication_role = replica');
    for (let line = `${await next()}`; line !== END; line = `${await next()}`) {
      const { table, sequence, value } = parseObject(line) ?? {};
      if (sequence) await client.query('select setval($1, $2)', [pg.escapeIdentifier(String(sequence)), value]);
      else await pipeline(rows(), client.query(copyFrom(`copy ${pg.escapeIdentifier(String(table))} from stdin`)));
    }
    // Reading to the very end is what checks the archive's checksum.
    await lines.next();
    await client.query('commit; analyze');
  } finally {
    await client.end();
  }
}
