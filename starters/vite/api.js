/**
 * @typedef {object} Request
 * @property {Record<string, string | undefined>} params the path's `:name` parts
 * @property {Record<string, string>} query
 * @property {any} body the request's JSON, or null
 */

/**
 * Each gives [status, JSON value], or a promise of that.
 * @type {Record<string, (request: Request) => [number, unknown] | Promise<[number, unknown]>>}
 */
export const routes = {
  "GET /api/hello": () => [200, { message: "Nothing has been built yet." }],
};
