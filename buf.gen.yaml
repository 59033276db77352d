# `npx buf generate` rewrites src/mapper/gen, which is committed.
version: v2
clean: true
plugins:
  - local: node_modules/.bin/protoc-gen-es
    out: src/mapper/gen
    opt: [target=ts, import_extension=js]
