FROM {{from}}
COPY . /opt/hotbed/build/
RUN cd /opt/hotbed/build \
{{#if system_packages}}
 && sh online.sh sh apt-install.sh{{#each system_packages}} {{this}}{{/each}} \
{{/if}}
{{#if has_lock}}
 && sh online.sh /opt/hotbed/bin/uv pip install --require-hashes --no-deps --compile-bytecode -r requirements.lock \
{{/if}}
 && python3 adapt.py \
 && rm -r /opt/hotbed/build
