import { Command, Option } from 'commander';
import { SetupError } from '../lib/errors.js';
import { VERSION } from '../lib/host.js';
import type { Role } from './settings.js';

const program = new Command('reprise')
  .description('Runs AI agents behind an HTTP API.')
  .version(VERSION)
  .showHelpAfterError();

program
  .command('serve')
  .description('Start the server. Settings come from the environment: see docs/settings.md')
  .addOption(new Option('--role <role>', 'what this process does').choices(['all', 'api', 'worker']).default('all'))
  .addHelpText('after', '\nExample:\n  OPENAI_API_KEY=sk-... PORT=8080 reprise serve')
  .action(async ({ role }: { role: Role }) => (await import('./serve.js')).serve(role));

program
  .command('rekey')
  .description('Seal all secrets with REPRISE_SECRET_KEY. Run it once every process has been restarted with both keys')
  .addHelpText('after', '\nExample:\n  REPRISE_SECRET_KEY=$new REPRISE_SECRET_KEY_PREVIOUS=$old reprise rekey')
  .action(async () => (await import('./secret-key.js')).rekey());

try {
  await program.parseAsync();
} catch (error) {
  console.error(error instanceof SetupError ? `reprise: ${error.message}` : error);
  process.exit(1);
}
