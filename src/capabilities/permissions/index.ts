import { posix } from 'node:path';
import { guardsOf } from '../../core/agent.js';
import { type Capability, type Judgement, strictest } from '../../core/ports/capability.js';
import { inTime } from '../../lib/deadline.js';
import { fitsPath } from '../../lib/glob.js';
import type { JsonObject } from '../../lib/json.js';
import { clip, matchesWildcard } from '../../lib/text.js';
import type { Permissions } from '../../protocol/connections.js';
import type { Effect } from '../../protocol/events.js';
import { deedsOf } from './command-line.js';

type Rule = NonNullable<Permissions['rules']>[number];

const PATIENCE_MS = 500;
const PATH_TOOLS = ['read', 'write', 'edit', 'grep', 'glob'];
const POLICY = `# Approvals
Some calls wait for a person's approval, and some are denied. Make the call as usual: approval is asked for you, so do not ask for it in words. A denial is a decision and not a fault. Do not try to reach the same end another way. Go on with what is allowed, or say what you could not do.`;
const UNCLEAR: Judgement = { permission: 'ask', reason: 'the rules cannot tell what it would run' };

/** The agent's mode and rules. They express intent; what holds a command in is the sandbox. */
export const permissions: Capability = {
  prompt({ state }) {
    const isFree = ({ mode = 'auto', rules = [] }: Permissions = {}): boolean =>
      mode === 'auto' && rules.every((rule) => rule.decision === 'allow');
    return guardsOf(state).every((guard) => isFree(guard.permissions)) ? [] : [{ name: 'approvals', text: POLICY }];
  },
  judge: (call, { state }) => strictest(guardsOf(state).map((guard) => judge(guard.permissions ?? {}, call))),
};

export function judge(
  { mode = 'auto', rules = [] }: Permissions,
  call: { name: string; arguments: JsonObject; effect: Effect },
): Judgement {
  const { name, arguments: args, effect } = call;
  const byMode = (what: string): Judgement => {
    if (mode === 'deny_unlisted') return { permission: 'deny', reason: `no rule allows ${clip(what, 200)}` };
    const asks = mode === 'ask_all' || (mode === 'ask_risky' && effect !== 'read');
    return { permission: asks ? 'ask' : 'allow', reason: `the mode is ${mode}` };
  };
  if (rules.length === 0) return byMode(name);

  const byRules = (tool: string, fits: (glob: string, rule: Rule) => boolean): Judgement | undefined => {
    const matching = rules.filter(
      (rule) => matchesWildcard(rule.tool, tool) && (!rule.match || fits(rule.match, rule)),
    );
    const [first, ...rest] = matching.map(
      ({ tool, match, decision }): Judgement => ({
        permission: decision,
        reason: `the rule for ${match ? `${tool} ${JSON.stringify(match)}` : tool} says so`,
      }),
    );
    return first && strictest([first, ...rest]);
  };
  const byPath = (tool: string, path: string): Judgement | undefined => byRules(tool, (glob) => fitsPath(glob, path));

  function ofLine(line: string): Judgement {
    const { commands, reads, writes, unclear } = deedsOf(line);
    const ofTool = byRules('bash', () => false);
    const judgements = [
      ...commands.map(({ words, isWrapper }) => {
        const ruled = byRules('bash', (glob, rule) => fitsCommand(glob, words, rule));
        return ruled ?? (isWrapper ? undefined : byMode(`the command ${JSON.stringify(words.join(' '))}`));
      }),
      ...writes.map((path) => byPath('write', path) ?? ofTool ?? byMode(`writing to ${JSON.stringify(path)}`)),
      ...reads.map((path) => byPath('read', path)),
      unclear ? UNCLEAR : undefined,
    ].filter((judgement) => judgement !== undefined);
    const runsNothing = commands.every((command) => command.isWrapper) && !unclear;
    return strictest([...judgements, ...(ofTool ? [ofTool] : runsNothing ? [byMode('this line')] : [])]);
  }

  return (
    inTime(PATIENCE_MS, () => {
      if (name === 'bash') return ofLine(String(args.command));
      if (PATH_TOOLS.includes(name))
        return byPath(name, String(args.path ?? (name === 'glob' ? args.pattern : '.'))) ?? byMode(name);
      const url = name === 'fetch' && URL.canParse(String(args.url)) ? new URL(String(args.url)).href : undefined;
      return byRules(name, (glob) => url !== undefined && matchesWildcard(glob, url)) ?? byMode(name);
    }) ?? UNCLEAR
  );
}

/** `git *` covers a bare `git` too. A rule that holds back also covers the program by any path; one that allows does not. */
function fitsCommand(glob: string, [program = '', ...args]: string[], { decision }: Rule): boolean {
  const names = decision === 'allow' ? [program] : [program, posix.basename(program)];
  return names
    .map((name) => [name, ...args].join(' '))
    .some((text) => matchesWildcard(glob, text) || matchesWildcard(glob, `${text} `));
}
