import { setFlagsFromString } from 'node:v8';
import { Command, Option } from 'commander';
import { RepriseError } from '../client/errors.js';
import { SetupError } from '../lib/errors.js';
import { VERSION } from '../lib/host.js';
import type { Role } from './settings.js';
import { addTerminalCommands } from './terminal/commands/index.js';

const program = new Command('reprise')
  .description('Runs AI agents behind an HTTP API.')
  .version(VERSION)
  .showHelpAfterError()
  .addHelpText('after', '\nExample:\n  reprise run --dir . "Fix the failing test"');

addTerminalCommands(program);

program
  .command('serve')
  .description('Start the server. Settings come from the environment: see docs/reference/settings.md')
  .addOption(new Option('--role <role>', 'what this process does').choices(['all', 'api', 'worker']).default('all'))
  .addHelpText('after', '\nExample:\n  OPENAI_API_KEY=sk-... PORT=8080 reprise serve')
  .action(async ({ role }: { role: Role }) => {
    // After a quiet spell V8 lets the heap grow by only a fifth, and so meets a burst with a full collection each second.
    setFlagsFromString('--heap-growing-percent=200');
    await (await import('./serve.js')).serve(role);
  });

program
  .command('runner')
  .description('Host sandboxes on this machine for the server at REPRISE_URL. It only dials out')
  .addHelpText('after', '\nExample:\n  REPRISE_URL=https://agents.example.com REPRISE_RUNNER_KEY=rr_... reprise runner')
  .action(async () => (await import('./runner.js')).runRunner());

program
  .command('stop')
  .description('Stop the server that runs on this data folder')
  .addHelpText('after', '\nExample:\n  reprise stop')
  .action(async () => (await import('./local-server.js')).stopLocalServer());

program
  .command('rekey')
  .description('Seal all secrets with REPRISE_SECRET_KEY. Run it once every process has been restarted with both keys')
  .addHelpText('after', '\nExample:\n  REPRISE_SECRET_KEY=$new REPRISE_SECRET_KEY_PREVIOUS=$old reprise rekey')
  .action(async () => (await import('./secret-key.js')).rekey());

program
  .command('doctor')
  .description("Check the database, queue, sandbox and each provider with the server's settings, and say what to do")
  .addHelpText('after', '\nExample:\n  reprise doctor')
  .action(async () => (await import('./doctor.js')).doctor());

program
  .command('backup <file>')
  .description('Save the built-in database and the keys, whether or not the server is running')
  .addHelpText('after', '\nExample:\n  reprise backup reprise-$(date +%F).gz')
  .action(async (file: string) => (await import('./backup.js')).backup(file));

program
  .command('restore <file>')
  .description('Make a data folder from a backup')
  .addHelpText('after', '\nExample:\n  REPRISE_DATA_DIR=/srv/reprise reprise restore reprise-2030-01-31.gz')
  .action(async (file: string) => (await import('./backup.js')).restore(file));

try {
  await program.parseAsync();
} catch (error) {
  const isKnown = error instanceof SetupError || error instanceof RepriseError;
  console.error(isKnown ? `reprise: ${error.message}` : error);
  process.exit(1);
}
