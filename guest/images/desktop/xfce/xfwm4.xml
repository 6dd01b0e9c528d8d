<?xml version="1.0" encoding="UTF-8"?>
<!-- No shadows to draw, and no other workspace for a stray scroll to turn to. Alt with a click is the program's. -->
<channel name="xfwm4" version="1.0">
  <property name="general" type="empty">
    <property name="use_compositing" type="bool" value="false"/>
    <property name="workspace_count" type="int" value="1"/>
    <property name="easy_click" type="string" value="None"/>
  </property>
</channel>
