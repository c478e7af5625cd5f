import { listOf, PageQuery, pageAt } from '../../protocol/common.js';
import { Model } from '../../protocol/models.js';
import type { Routes } from '../types.js';

export const modelRoutes: Routes = (app, { models }) => {
  app.get(
    '/models',
    { schema: { tags: ['models'], summary: 'List models', querystring: PageQuery, response: { 200: listOf(Model) } } },
    ({ query }) => pageAt(models.list(), query),
  );
};
