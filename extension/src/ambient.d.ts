/** The bundled style sheet, filled in by build.mjs. */
declare const STYLES: string;

/** The offline page, still without a session. */
declare module "built-page" {
  const page: string;
  export default page;
}
