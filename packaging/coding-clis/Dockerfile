# The image that delegated tasks run in: bothy image build coding-clis packaging/coding-clis
# Claude Code is proprietary, so the image is for your own use: do not pass it on.
FROM host
ARG PROGRAMS="claude codex opencode"
ARG npm_config_registry
COPY . /opt/coding-clis/
RUN cd /opt/coding-clis && sh programs.sh install $PROGRAMS
ENV PATH=/opt/coding-clis/bin:$PATH:/home/user/.local/bin
USER user
