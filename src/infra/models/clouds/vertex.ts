import type { GoogleAuth } from 'google-auth-library';
import { exactJson, markLargeNumbers } from '../../../lib/exact-json.js';
import type { Cloud } from './cloud.js';

let auth: Promise<GoogleAuth> | undefined;

/** Vertex AI, with Application Default Credentials. Claude's route there names the model, and its body the API's version. */
export const vertex: Cloud = {
  rewrite(request, { api, base_url }) {
    if (api !== 'anthropic-messages') return request;
    const { model, ...body } = JSON.parse(markLargeNumbers(request.body));
    const name = encodeURIComponent(model).replaceAll('%40', '@');
    request.headers.delete('anthropic-version');
    return {
      ...request,
      url: `${base_url}/publishers/anthropic/models/${name}:streamRawPredict`,
      body: exactJson({ anthropic_version: 'vertex-2023-10-16', ...body }),
    };
  },
  async authorize({ headers }) {
    auth ??= import('google-auth-library').then(
      ({ GoogleAuth }) => new GoogleAuth({ scopes: 'https://www.googleapis.com/auth/cloud-platform' }),
    );
    for (const [name, value] of await (await auth).getRequestHeaders()) headers.set(name, value);
    return headers;
  },
};
