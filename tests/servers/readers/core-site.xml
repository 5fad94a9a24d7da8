<?xml version="1.0" encoding="UTF-8"?>
<!-- Empty, but Hadoop's shell refuses to start without it. -->
<configuration/>
