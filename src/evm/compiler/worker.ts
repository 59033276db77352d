export { compile as default } from './compile.js';
