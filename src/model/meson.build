libcurl = dependency('libcurl', version: '>=7.66')
model = declare_dependency(
  link_with: static_library(
    'model', 'call.c', 'chat.c', 'chat_anthropic.c', 'chat_draft.c', 'chat_openai.c', 'model.c',
    'post.c', 'provider.c', dependencies: [base, libcurl, threads],
  ),
  dependencies: base,
)
