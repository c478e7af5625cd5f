import { removeTree } from '../src/sandbox/disk/home.js';
import { Client } from '../test/support/client.js';
import { never, startModel } from '../test/support/model.js';
import { end, KEYS, launch, tempFolder } from '../test/support/servers.js';
import { report, timed } from './measure.js';

const LEASE_MS = 10_000;
const SESSIONS = 200;

/** From kill -9 of a worker until the last of its runs has reached the model again from another. */
export async function recovery(url: string) {
  const [model, folder] = [await startModel({ record: false }), tempFolder()];
  const env = {
    ...KEYS,
    DATABASE_URL: url,
    REPRISE_DATA_DIR: folder,
    REPRISE_MODELS: model.writeConfig(folder),
    REPRISE_LEASE_MS: `${LEASE_MS}`,
  };
  const [api, doomed] = [await launch(env, 'api'), await launch(env, 'worker')];
  const allAsked = () =>
    new Promise<void>((resolve) => {
      let count = 0;
      model.script = () => {
        if (++count === SESSIONS) resolve();
        return { say: ['thinking', never] };
      };
    });
  const client = await Client.newTenant(api.url);
  await Promise.all([
    allAsked(),
    ...Array.from({ length: SESSIONS }, async () => (await client.session()).start('go')),
  ]);
  const heir = await launch(env, 'worker');
  const ms = await timed(() => Promise.all([allAsked(), end(doomed, 'SIGKILL')]));
  report(`${SESSIONS} runs going again after kill -9`, ms / LEASE_MS, 'leases', 1.5);
  await Promise.all([end(heir, 'SIGKILL'), end(api, 'SIGTERM')]);
  model.close();
  await removeTree(folder);
}
