FROM {{from}}
COPY . /opt/hotbed/build/
RUN {{> install.hbs}}
