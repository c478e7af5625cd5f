import type { CheckedCall, Scope } from '../../../core/ports/capability.js';
import type { Scripts } from '../../../infra/scripts/scripts.js';
import { messageOf } from '../../../lib/errors.js';
import { isLargeNumber } from '../../../lib/json-numbers.js';
import type { Fault } from '../../../protocol/errors.js';
import type { Rule } from './rules.js';
import { holdsBack, isFor } from './rules.js';

// A rule's `when`, run in QuickJS.

/** The session that makes a call. */
export type Caller = Pick<Scope, 'tenant' | 'session' | 'state'>;

/** A module cannot name a variable `arguments`, and a function that is made from text can. */
function moduleOf(when: string): string {
  return `const test = new Function('arguments', 'session', ${JSON.stringify(`return (${when}\n);`)});
export default ({ args, session }) => Boolean(test(args, session));`;
}

/** A bare integer that JavaScript would round. It never equals an argument, which keeps its digits as a string. */
function roundedNumberIn(when: string): string | undefined {
  return when.match(/(['"`])(?:\\.|(?!\1)[^\\])*\1|(?<![\w./])\d+(?![\w./])/g)?.find(isLargeNumber);
}

/** The rules without those whose `when` is false for this call. One that cannot be worked out holds back, and allows nothing. */
export async function rulesInForce(scripts: Scripts, rules: Rule[], call: CheckedCall, scope: Caller): Promise<Rule[]> {
  const { user, metadata } = scope.state.fields;
  const given = { args: call.arguments, session: { id: scope.session, user, metadata } };
  const holds = async (rule: Rule): Promise<unknown> => {
    if (!rule.when) return true;
    // A rule for `read` also keeps its paths from other tools, whose arguments its `when` was not written for.
    if (!isFor(rule, call.name)) return holdsBack(rule);
    // An earlier release saved such rules. They cannot judge a call that has a long number too.
    if (roundedNumberIn(rule.when) && /\d{16}/.test(JSON.stringify(call.arguments))) return holdsBack(rule);
    return scripts.call(scope.tenant, moduleOf(rule.when), given).catch(() => holdsBack(rule));
  };
  const verdicts = await Promise.all(rules.map(holds));
  return rules.filter((_, i) => verdicts[i]);
}

export async function faultInConditions(scripts: Scripts, rules: Rule[], tenant: string): Promise<Fault | undefined> {
  for (const [i, { when }] of rules.entries()) {
    const [param, rounded] = [`permissions.rules.${i}.when`, when && roundedNumberIn(when)];
    if (rounded) return { param, message: `JavaScript would round ${rounded}. Write it as '${rounded}', in quotes` };
    const message = when && (await scripts.methods(tenant, moduleOf(when), ['']).then(() => undefined, messageOf));
    if (message) return { param, message: `it is no JavaScript expression: ${message}` };
  }
  return undefined;
}
